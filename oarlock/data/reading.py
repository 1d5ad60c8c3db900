"""Finds and reads the log that a config names."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oarlock.config import Config
from oarlock.data.csv_file import read_csv
from oarlock.data.log import Log
from oarlock.data.minari_dataset import read_minari
from oarlock.data.names import NEEDED
from oarlock.data.npz_file import read_npz
from oarlock.errors import InputError, command_line, suggest
from oarlock.runs import storage
from oarlock.runs.run import Run, found_in

READERS = {".npz": read_npz, **dict.fromkeys((".csv", ".tsv", ".txt"), read_csv)}


def read_log(config: Config, search: Sequence[Path], path: Path | None = None) -> Log | None:
    """None if the config has no data. ``path`` is the file, if that is known."""
    if not (name := config.data.source):
        return None
    path = path or found_in(name, search)
    if config.data.action_names and READERS.get(path.suffix.lower()) is not read_csv:
        raise InputError(f"data.action_names is for a CSV file, and {name} is not one.")
    if not path.is_file() and re.fullmatch(r"[\w./-]+-v\d+", name):
        log = read_minari(name)
    elif not path.is_file():
        nearby = [str(Path(name).parent / each.name) for each in path.parent.glob("*.*")]
        raise InputError(f"data: there is no file {name}. {suggest(name, nearby)}".strip())
    elif path.suffix.lower() not in READERS:
        raise InputError(f"data: {name} is not a .csv or an .npz file. Save it as one of those.")
    else:
        try:
            log = READERS[path.suffix.lower()](path, name, config.data)
        except OSError as error:
            raise InputError(f"data: {name} cannot be read: {error.strerror}.") from None
        log.path = path.resolve()
    log.line_up_next_observations()
    log.digest = f"{storage.checksum({k: x.values for k, x in log.fields.items()}):08x}"
    return log


def log_of(run: Run, config: Config, search: Sequence[Path], moved: bool = False) -> Log | None:
    """The log that a run began with. If it has ``moved``, the config says where to."""
    then = run._about.get("data", {})
    old = Path(then["path"]) if then.get("path") else None
    try:
        log = read_log(config, search, old if old and old.is_file() and not moved else None)
    except InputError as error:
        error.add_note(f"If it has moved, name it: {command_line('data=FILE')}")
        raise
    if (None if log is None else log.digest) != then.get("digest"):
        raise InputError(
            f"{config.data.source} is not the data that {run.path} began with: its numbers have "
            "changed. Put the old data back, or start a new run, with this one as init.policy."
        )
    return log


def about(log: Log | None, config: Config) -> dict[str, Any]:
    """What run.json keeps of a log."""
    if log is None:
        return {}
    path = None if log.path is None else str(log.path)
    facts: dict[str, Any] = {"path": path, "digest": log.digest, "alone": config.is_offline}
    if not config.has_env:  # an env that it is later tried in must have them in the same order
        facts["columns"] = {field: log.fields[field].parts for field in NEEDED}
    return {"data": facts}
