"""Writes figures, tables, videos and exports, and backs up any file that it replaces."""

import logging
import shutil
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

from oarlock.errors import InputError
from oarlock.runs.storage import write_whole

KEPT_IN = "replaced"


def write_output(path: Path, content: bytes) -> None:
    write_outputs(path.parent, {path.name: content})


def write_outputs(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Writes files that belong together. If any changes, all the old ones go to ``replaced/N``."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        old = [folder / name for name in contents if (folder / name).is_file()]
        if any(path.read_bytes() != contents[path.name] for path in old):
            keep_copies(folder, old)
        for name, content in contents.items():
            write_whole(folder / name, content)
    except OSError as error:
        where = folder / next(iter(contents)) if len(contents) == 1 else folder
        raise InputError(f"{where} cannot be written: {error.strerror}.") from None


def keep_copies(folder: Path, paths: Iterable[Path]) -> None:
    kept = first_free(folder / KEPT_IN, "{}")
    kept.mkdir(parents=True)
    names = []
    for path in filter(Path.exists, paths):
        (shutil.copytree if path.is_dir() else shutil.copy2)(path, kept / path.name)
        names.append(path.name)
    logging.getLogger("oarlock").warning("%s keeps the earlier %s.", kept, ", ".join(names))


def set_aside(folder: Path, paths: list[Path]) -> None:
    """Moves files that are out of date, and that nothing replaces, to ``replaced/N``."""
    if paths:
        keep_copies(folder, paths)
    for path in paths:
        path.unlink()


def first_free(folder: Path, name: str, start: int = 1) -> Path:
    """The first unused path in ``folder``, with a number in place of the ``{}`` in ``name``."""
    paths = (folder / name.replace("{}", str(number)) for number in count(start))
    return next(path for path in paths if not path.exists())
