"""``status.json``: which process trains a run, or why it left off. A finished run has none."""

import json
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

FILE = "status.json"
LONGEST_CAUSE = 500


def note_start(folder: Path) -> None:
    process = psutil.Process()
    clocks = {"started": process.create_time(), "booted": psutil.boot_time()}
    _write(folder, {"state": "running", "host": socket.gethostname(), "pid": process.pid, **clocks})


def note_end(folder: Path, error: BaseException | None) -> None:
    if error is None:
        _write(folder, None)
    elif isinstance(error, KeyboardInterrupt):
        _write(folder, {"state": "stopped", "cause": "by Ctrl-C or a signal"})
    else:
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        _write(folder, {"state": "failed", "cause": cause[:LONGEST_CAUSE]})


def ending(folder: Path, last_line: dict[str, Any], total_steps: Any) -> tuple[str, str] | None:
    """The state and the cause, if the run came to a proper end. It is evaluated last of all."""
    if "eval/return" not in last_line or not isinstance(total_steps, int):
        return None
    if last_line["step"] >= total_steps:
        return "done", ""
    # Any other way of leaving off leaves a note, except in format 1, which had none.
    with suppress(OSError, ValueError, LookupError, TypeError):
        keeps_notes = json.loads((folder / "run.json").read_bytes())["format_version"] > 1
        if keeps_notes and not (folder / FILE).exists():
            return "stopped", "by a callback"
    return None


def read_note(folder: Path) -> dict[str, Any]:
    """Empty if there is none."""
    with suppress(OSError, ValueError):
        if isinstance(note := json.loads((folder / FILE).read_bytes()), dict):
            return note
    return {}


def is_alive(note: dict[str, Any]) -> bool | None:
    """None for a process on another host.

    The run's lock is not tried: to hold it for an instant could turn a resume away.
    """
    if note.get("host") != socket.gethostname():
        return None
    try:
        process = psutil.Process(note["pid"])
        # The id may have been reused. On Linux, setting the clock moves both of these times.
        late, moved = process.create_time() - note["started"], psutil.boot_time() - note["booted"]
        return min(abs(late), abs(late - moved)) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except (psutil.Error, LookupError, TypeError, ValueError):
        return False


def _write(folder: Path, note: dict[str, Any] | None) -> None:
    """Never raises: a full disk must not hide the fault that ended the run."""
    from oarlock.runs import storage  # it imports NumPy, which `oarlock status` does without

    with suppress(OSError):
        if note:
            storage.write_json(folder / FILE, note)
            return
    with suppress(OSError):  # or an old note would stay
        (folder / FILE).unlink()
