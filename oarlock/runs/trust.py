"""The trust check for runs that may come from someone else.

A command imports the code that a run names, or obeys its ``cluster`` and ``wandb`` keys, only if
this user trained the run or says that they trust it. A run cannot vouch for itself, so the record
of the user's own runs is kept in their home folder.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from oarlock.config import Config, files
from oarlock.config.names import flattened, is_within
from oarlock.errors import InputError, command_line
from oarlock.runs.own_code import file_digest
from oarlock.runs.run import FIXED_FILE, Run, code_folders

#: The user's answer, or a function that gets it. That takes the run and what it would use.
Trust = bool | Callable[[Run, Sequence[str]], bool]

_SENDING = ("cluster.address", "cluster.key", "cluster.host", "cluster.files", "wandb")


class UntrustedRunError(InputError):
    def __init__(self, run: Run, uses: Sequence[str]) -> None:
        self.question = question(run, uses)
        self.for_good = f"To trust it from now on: {command_line('oarlock', 'trust', run.path)}"
        once = "If you trust it, pass --trust (in Python, trust=True)."
        super().__init__(f"{self.question} {once} {self.for_good}")


def question(run: Run, uses: Sequence[str]) -> str:
    listed = ", ".join(dict.fromkeys(uses))
    return f"There is no record that you trained {run.path}, and it would use {listed}."


def require(run: Run, uses: Sequence[str], trust: Trust) -> None:
    """``uses`` are the import strings and the keys that the command would act on."""
    if uses and trust is not True and not is_own(run) and not (trust and trust(run, uses)):
        raise UntrustedRunError(run, uses)


def sending_keys(config: Config, given: Collection[str] = ()) -> list[str]:
    """KEY=VALUE for each key that sends data off this machine, except those the user gave."""
    return [
        f"{key}={value}"
        for key, value in flattened(config.model_dump()).items()
        if value and key not in given and any(is_within(key, group) for group in _SENDING)
    ]


def is_own(run: Run) -> bool:
    try:
        return _record(run).exists() and _finds_its_own_code(run)
    except (OSError, RuntimeError):  # there is no home folder
        return False


def record_as_own(run: Run) -> None:
    """Without a home folder to write in, later commands will ask."""
    with suppress(OSError, RuntimeError):
        record = _record(run)
        record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        record.touch()


def _record(run: Run) -> Path:
    """The marker file's path: a hash of all the run's text that can name code or another machine.

    A run therefore stays trusted when it is moved, but not when someone changes what it names.
    """
    keys = flattened(files.read_with_places(run.path / "config.yaml")[0])
    texts = {key: value for key, value in keys.items() if not isinstance(value, int | float | None)}
    facts = [run._about.get("id"), run._about.get("code_folders"), run._about.get("code_digests")]
    digest = hashlib.sha256(json.dumps([facts, texts], default=str).encode())
    with suppress(FileNotFoundError):
        digest.update((run.path / FIXED_FILE).read_bytes())
    return Path.home() / ".oarlock" / "own-runs" / digest.hexdigest()


def _finds_its_own_code(run: Run) -> bool:
    """Whether any moved code file that is found in the working directory is unchanged."""
    folders = code_folders(run)
    return all(
        any((folder / name).exists() for folder in folders)
        or file_digest(Path(name).expanduser()) in (digest, None)
        for name, digest in run._about.get("code_digests", {}).items()
    )
