"""Creates a new run's folder, and locks a run so that only one process writes to it."""

import os
import re
import secrets
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import filelock

from oarlock.config import Config
from oarlock.envs.codec import Codec
from oarlock.errors import InputError, command_line
from oarlock.runs import own_code, storage, trust
from oarlock.runs.opponents import Opponents
from oarlock.runs.run import FIXED_FILE, Run
from oarlock.runs.stored_config import write_config
from oarlock.runs.versions import installed_versions

LOCK = ".lock"
# A file name as long as the longest relative path that a run writes.
_LONGEST = ".".ljust(len("checkpoints/replay/.rows-000000000000-00000000.safetensors.partial"), "-")
# Files left by a process that was killed before it wrote config.yaml, which completes a new run.
_LEFT_OVER = {LOCK, _LONGEST, "run.json", ".run.json.partial", ".config.yaml.partial"}
_LEFT_OVER |= {FIXED_FILE, f".{FIXED_FILE}.partial"}
_ARRAY = re.compile(r"\.?kwargs-[0-9a-f]{16}\.npz(\.partial)?")
# A folder with only these counts as empty.
_FILE_BROWSERS = {".DS_Store", "desktop.ini", "Thumbs.db"}


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Locks the run's folder. The OS releases the lock however the process ends."""
    lock = filelock.FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another process is training {folder}. Let it end, or stop it.") from None
    except OSError as error:
        raise InputError(f"The run folder {folder} cannot be written: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def is_run(folder: Path) -> bool:
    return {"config.yaml", "run.json"} <= _names_in(folder)


def refuse_if_taken(folder: Path) -> None:
    if is_run(folder):
        raise InputError(
            f"{folder} already holds a run, which is never overwritten. Choose another --out, or "
            f"go on with it: {command_line('oarlock', 'resume', folder)}"
        )
    names = {name for name in _names_in(folder) - _FILE_BROWSERS if not _ARRAY.fullmatch(name)}
    if names and not (LOCK in names and names <= _LEFT_OVER):
        raise InputError(
            f"{folder} already exists, and is never overwritten. Choose another --out."
        )


def _names_in(folder: Path) -> set[str]:
    try:
        return {path.name for path in folder.iterdir()}
    except (FileNotFoundError, NotADirectoryError):
        return {"a file"} if os.path.lexists(folder) else set()
    except OSError as error:
        raise InputError(f"The run folder {folder} cannot be used: {error.strerror}.") from None


@contextmanager
def new_run(
    out: Path | None,
    name: str,
    config: Config,
    codec: Codec,
    search: Sequence[Path],
    opponents: Opponents | None = None,
    by_rule: Iterable[str] = (),
    **more: Any,
) -> Iterator[Run]:
    """Claims ``out``, or else the first free one of runs/NAME-seedN, runs/NAME-seedN-2, ...

    ``more`` goes into run.json.
    """
    stem = f"runs/{name}-seed{config.seed}"
    with ExitStack() as stack:
        for attempt in count(1):
            folder = out or Path(stem if attempt == 1 else f"{stem}-{attempt}")
            try:
                _claim(folder, stack)
                break
            except InputError:
                if out or not os.path.lexists(folder) or attempt > 100_000:
                    raise
        about = {
            "id": secrets.token_hex(8),
            "versions": installed_versions(),
            "spaces": codec.to_json(),
            "code_folders": [str(path) for path in search if own_code.named(config)],
            "code_digests": own_code.digests(config, search),
            "by_rule": sorted(by_rule),
            **more,
        }
        about |= {"seating": config.seating()} if codec.team.seats else {}
        if opponents:
            opponents.write(folder)
        storage.write_json(folder / "run.json", about)
        write_config(folder, config)
        run = Run(folder)
        record_if_needed(run, config)
        yield run


def record_if_needed(run: Run, config: Config) -> None:
    """Records the run as this user's own, if it has anything that would need a trust check."""
    if own_code.named(config) or config.fixed or trust.sending_keys(config):
        trust.record_as_own(run)


def _claim(folder: Path, stack: ExitStack) -> None:
    refuse_if_taken(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The run folder {folder} cannot be made: {error.strerror}.") from None
    with ExitStack() as attempt:
        attempt.enter_context(locked(folder))
        refuse_if_taken(folder)  # another process may have used it before we locked it
        _require_room_for_names(folder)
        stack.enter_context(attempt.pop_all())


def _require_room_for_names(folder: Path) -> None:
    """Checks up front that the longest path fits, so that the first checkpoint does not fail."""
    try:
        (folder / _LONGEST).touch()
        (folder / _LONGEST).unlink()
    except OSError as error:
        advice = " Windows allows 260 characters in a path, unless long paths are turned on."
        raise InputError(
            f"The run folder {folder} cannot take a run's files: {error.strerror}."
            + advice * (sys.platform == "win32")
        ) from None
