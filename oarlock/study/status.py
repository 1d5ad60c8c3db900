"""How each run under a folder is doing. It writes nothing, and reads only the ends of files."""

import json
import os
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from oarlock.errors import InputError
from oarlock.runs import liveness

RECENT_LINES = 10  # a live run's speed is measured over this many log lines
# A run on another host is "unknown" after it writes nothing for this long, or for a tenth of its
# expected duration if that is longer.
SILENT_SECONDS = 600
_SWEEP_LOG = re.compile(r"seed\d+\.log")


class Status(NamedTuple):
    run: str
    state: str  # running, done, stopped, failed, killed or unknown
    step: int = 0
    total_steps: int | None = None
    steps_per_second: float | None = None
    score: float | None = None  # of the last evaluation
    train_return: float | None = None
    seconds_left: float | None = None
    cause: str = ""


def statuses(paths: Sequence[Path]) -> list[Status]:
    found: dict[str, Status] = {}
    for path in paths:
        if not (inside := list(_under(path, set()))):
            raise InputError(f"There is no run in or under {path}.")
        found |= {os.path.realpath(each.run): each for each in inside}
    return list(found.values())


def error_in(log: Path) -> str | None:
    """The last line of a process's output that names an error."""
    lines = _tail(log, 2**16).decode(errors="replace").splitlines()
    return next((line for line in reversed(lines) if "Error" in line), None)


def _under(folder: Path, seen: set[str]) -> Iterator[Status]:
    if (real := os.path.realpath(folder)) in seen:  # guards against symlink loops
        return
    seen.add(real)
    try:
        entries = {entry.name: entry for entry in os.scandir(folder)}
    except OSError:
        return
    if "run.json" in entries:
        yield _of_run(folder)
        return
    for name in sorted(entries, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name)):
        if entries[name].is_dir() and not name.startswith("."):
            yield from _under(folder / name, seen)
        elif _SWEEP_LOG.fullmatch(name):  # a sweep's run can fail before it has a folder
            run = folder / name.removesuffix(".log")
            if not (run / "run.json").exists() and (cause := error_in(folder / name)):
                yield Status(str(run), "failed", cause=cause.removeprefix("Error: "))


def _of_run(folder: Path) -> Status:
    note = liveness.read_note(folder)
    lines, score = _last_lines(folder / "metrics.jsonl")
    # Parsing the YAML would take fifty times as long as all the rest.
    total = re.search(rb"^total_steps: (\d+)\s*$", _tail(folder / "config.yaml", 2**18), re.M)
    last = lines[-1] if lines else {"step": 0}
    returns = [line["train/return"] for line in lines if "train/return" in line]
    status = Status(str(folder), "", last["step"], int(total[1]) if total else None)
    status = status._replace(score=score, train_return=returns[-1] if returns else None)
    state, cause = liveness.ending(folder, last, status.total_steps) or _state(
        folder, note, status, last.get("seconds", 0)
    )
    first = lines[0] if state == "running" and len(lines) > 1 else {"step": 0}
    seconds = last.get("seconds", 0) - first.get("seconds", 0)
    rate = (last["step"] - first["step"]) / seconds if seconds > 0 else None
    if state == "running" and rate and status.total_steps:
        status = status._replace(seconds_left=max(status.total_steps - status.step, 0) / rate)
    return status._replace(state=state, cause=cause, steps_per_second=rate)


def _state(folder: Path, note: dict[str, Any], status: Status, seconds: float) -> tuple[str, str]:
    if note.get("state") != "running":
        return str(note.get("state", "stopped")), str(note.get("cause", "it left no cause"))
    alive = liveness.is_alive(note)
    if alive is None:
        written = [0.0]
        for name in (liveness.FILE, "metrics.jsonl"):
            with suppress(OSError):
                written.append((folder / name).stat().st_mtime)
        silence, where = time.time() - max(written), f"on {note.get('host')}"
        # By default there are 100 log lines, so a tenth of the run is ten lines.
        tenth = seconds * (status.total_steps or 0) / max(status.step, 1) / 10
        if silence > max(SILENT_SECONDS, tenth):
            return "unknown", f"{where}, and silent for {_duration(silence)}"
        return "running", where
    if not alive and liveness.read_note(folder) != note:  # it ended just now
        since = _of_run(folder)
        return since.state, since.cause
    return ("running", "") if alive else ("killed", "its process is gone, and left no cause")


def _tail(path: Path, size: int) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
        return file.read(size)
    return b""


def _last_lines(path: Path) -> tuple[list[dict[str, Any]], float | None]:
    """The last few lines, and the last evaluation's return, however far back that is."""
    size, mark = 2**14, b'"eval/return"'
    while True:
        content = _tail(path, size)
        is_whole = len(content) < size
        texts = content.split(b"\n")[0 if is_whole else 1 : -1]  # the last may be half written
        scored = (line for text in reversed(texts) if mark in text for line in _parsed([text]))
        score = next((line.get("eval/return") for line in scored), None)
        if is_whole or (score is not None and len(texts) >= RECENT_LINES):
            return _parsed(texts[-RECENT_LINES:]), score
        size *= 8


def _parsed(texts: Sequence[bytes]) -> list[dict[str, Any]]:
    """Parses metric lines, and skips any that a crash has damaged."""
    lines = []
    for text in texts:
        with suppress(ValueError, AttributeError):
            line = json.loads(text)
            if {*map(type, line.values())} <= {int, float} and "step" in line:
                lines.append(line)
    return lines


def as_table(found: Sequence[Status]) -> str:
    rows = [("run", "state", "step", "of", "steps/s", "score", "left", "")]
    for each in found:
        score = "" if each.train_return is None else f"({each.train_return:.2f})"
        rows.append(
            (
                each.run,
                each.state,
                f"{each.step:,}",
                "" if each.total_steps is None else f"{each.total_steps:,}",
                "" if each.steps_per_second is None else _rate(each.steps_per_second),
                score if each.score is None else f"{each.score:.2f}",
                "" if each.seconds_left is None else _duration(each.seconds_left),
                each.cause,
            )
        )
    cells = [[_one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    form = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<<>>>>><", widths, strict=True))
    counts = Counter(each.state for each in found).most_common()
    summary = [", ".join(f"{count:,} {state}" for state, count in counts) + "."] * (len(found) > 1)
    return "\n".join([*(form.format(*row).rstrip() for row in cells), *summary])


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _rate(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"


def _duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{seconds:02d}"
