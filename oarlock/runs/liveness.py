"""``status.json``: which process is training a run, or why it stopped. Finished runs have none."""

import json
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

FILE = "status.json"
HELD_OUT_ERROR = "eval/held_out_error"  # all that a run with no env is scored by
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


def is_scored(line: dict[str, Any]) -> bool:
    return "eval/return" in line or HELD_OUT_ERROR in line


def ending(folder: Path, last_line: dict[str, Any], total_steps: Any) -> tuple[str, str] | None:
    """(state, cause) if the run ended normally, else None. A normal end logs an evaluation last."""
    if not is_scored(last_line) or not isinstance(total_steps, int):
        return None
    if last_line["step"] >= total_steps:
        return "done", ""
    # Only a callback or eval.stop_at stops a run early without leaving status.json. Format 1
    # never wrote that file.
    with suppress(OSError, ValueError, LookupError, TypeError):
        keeps_notes = json.loads((folder / "run.json").read_bytes())["format_version"] > 1
        if keeps_notes and not (folder / FILE).exists():
            return "stopped", "by a callback or eval.stop_at"
    return None


def read_note(folder: Path) -> dict[str, Any]:
    """Empty if there is none."""
    with suppress(OSError, ValueError):
        if isinstance(note := json.loads((folder / FILE).read_bytes()), dict):
            return note
    return {}


def is_alive(note: dict[str, Any]) -> bool | None:
    """Whether the noted process is running. None if it is on another host.

    Does not test the run's lock: holding it even briefly could make a resume fail.
    """
    if note.get("host") != socket.gethostname():
        return None
    try:
        process = psutil.Process(note["pid"])
        # Compare start times, since the pid may have been reused. On Linux, setting the clock
        # shifts both the start time and the boot time.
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
    with suppress(OSError):  # on failure too, so that no stale note remains
        (folder / FILE).unlink()
