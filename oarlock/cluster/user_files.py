"""Chooses the user's files that go to the hosts of a standing cluster.

Each file keeps its absolute path, under one folder of the job, so relative paths still work.
"""

import ast
import glob
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder, all_suffixes
from importlib.util import find_spec
from pathlib import Path, PurePath
from typing import Any

from oarlock.errors import InputError
from oarlock.imports import import_source
from oarlock.runs.own_code import is_installed
from oarlock.secrets import is_secret

ROOT = "sent"
MAX_BYTES = 1024 * 2**20
MOST_NAMES = 50  # file names listed per folder


class UserFiles:
    """``sources`` are modules or files, ``settings`` may name data, and ``patterns`` are globs."""

    def __init__(
        self, sources: Iterable[str], settings: Any, patterns: Iterable[str], search: Sequence[Path]
    ) -> None:
        self.paths: set[Path] = set()
        self.import_folders: list[Path] = []
        self._search = [*search, Path.cwd()]
        for source in sources:
            self._add_module(import_source(source, search))
        for key, value in _texts(settings):
            self._add_option(key, value)
        for pattern in patterns:
            self._add_pattern(pattern)

    def read(self) -> dict[str, bytes | None]:
        """The content of each file by its path in the job; None for a folder."""
        if (size := _size(self.paths)) > MAX_BYTES:
            largest = max(self.paths, key=lambda path: _size([path]))
            raise InputError(
                f"The files for the workers come to {size / 2**20:,.0f} MiB, and the limit is "
                f"{MAX_BYTES // 2**20:,}. The largest is {largest}. Put large data on each "
                "host, outside the package, and name it in full."
            )
        try:
            return {
                str(placed(path, Path(ROOT))): None if path.is_dir() else path.read_bytes()
                for path in (*self.paths, *self._search)
            }
        except OSError as error:
            raise InputError(f"{error.filename} cannot be sent: {error.strerror}.") from None

    def listing(self) -> str:
        """A line for each folder, with its files' size and names."""
        folders: dict[Path, list[Path]] = {}
        for path in sorted(filter(Path.is_file, self.paths)):
            folders.setdefault(path.parent, []).append(path)
        lines = []
        for folder, files in folders.items():
            names = [file.name for file in files[:MOST_NAMES]]
            names += [f"and {len(files) - MOST_NAMES:,} more"] * (len(files) > MOST_NAMES)
            lines.append(f"  {folder} ({_size(files) / 1000:,.1f} kB): {', '.join(names)}")
        return "\n".join(lines)

    def _add_module(self, module: Any) -> None:
        top = sys.modules.get(module.__name__.partition(".")[0], module)
        for place in getattr(top, "__path__", None) or [getattr(top, "__file__", None)]:
            if place and top.__name__ != "oarlock":
                self._add_code(_absolute(place))

    def _add_code(self, path: Path) -> None:
        """A file, or the code of a whole package, with what it imports."""
        if is_installed(path) or not path.exists():
            return
        if path.parent not in self.import_folders:
            self.import_folders.append(path.parent)
        self._add_files(file for file in _walk(path) if file.name.endswith((*all_suffixes(),)))

    def _add_files(self, files: Iterable[Path]) -> None:
        new = [file for file in files if file not in self.paths]
        self.paths.update(new)
        for file in new:
            if file.suffix == ".py" and file.is_file():
                with suppress(SyntaxError, ValueError, OSError):  # an unused file may be broken
                    self._follow(ast.parse(file.read_bytes()))

    def _follow(self, tree: ast.AST) -> None:
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self._add_import(alias.name)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                self._add_import(node.module)

    def _add_import(self, name: str) -> None:
        top = name.partition(".")[0]
        if top == "oarlock" or top in sys.stdlib_module_names:
            return
        with suppress(ImportError, ValueError):
            spec = find_spec(top) or PathFinder.find_spec(top, list(map(str, self._search)))
            if spec and spec.submodule_search_locations:
                for folder in spec.submodule_search_locations:
                    self._add_code(_absolute(folder))
            elif spec and spec.origin:
                self._add_code(_absolute(spec.origin))

    def _add_option(self, key: str, value: Any) -> None:
        """Adds the file that an option names, unless it is hidden or secret. Never a folder."""
        path = Path(value)
        is_a_path = isinstance(value, PurePath) or bool(path.suffix) or len(path.parts) > 1
        is_hidden = any(part.startswith(".") and part != ".." for part in path.parts)
        if is_a_path and not (is_hidden or is_secret(key, str(value))):
            found = (_absolute(folder / path) for folder in self._search)
            self.paths.update(file for file in found if _exists(file) and file.is_file())

    def _add_pattern(self, pattern: str) -> None:
        wanted = str(Path(pattern).expanduser())
        found = [
            _absolute(folder / match)
            for folder in self._search
            for match in glob.glob(wanted, root_dir=folder, recursive=True)  # noqa: PTH207
        ]
        if not found:
            raise InputError(f"cluster.files: nothing matches {pattern!r}.")
        self._add_files(file for path in found for file in _walk(path))


def placed(path: Path, root: Path) -> Path:
    """Maps a path on the learner's machine to its copy under ``root`` in a job."""
    return root / path.relative_to(path.anchor)


def relocated(settings: Any, root: Path) -> Any:
    """Points absolute paths in ``settings``, such as /a/env.py:make, at the copies sent.

    Code always uses the copy. A data path is kept if it exists on this host, because the env may
    write to it.
    """
    if isinstance(settings, dict):
        return {key: relocated(value, root) for key, value in settings.items()}
    if isinstance(settings, list):
        return [relocated(value, root) for value in settings]
    if isinstance(settings, str) and Path(settings).is_absolute() and Path(settings).name:
        path, colon, attribute = settings.partition(":")
        moved = placed(Path(path), root)
        if _exists(moved) and (colon or not _exists(Path(path))):
            return f"{moved}{colon}{attribute}"
    return settings


def _absolute(path: str | Path) -> Path:
    # Symlinks are not resolved: the user's code refers to a file by the link's name.
    return Path(os.path.abspath(path))  # noqa: PTH100


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises on a string that is too long)


def _walk(path: Path) -> Iterator[Path]:
    """The path and all below it, bar hidden files, caches, virtual environments and runs."""
    if path.is_file():
        yield path
    for folder, subfolders, names in os.walk(path, followlinks=True):
        here = Path(folder)
        loops = here.is_symlink() and here.parent.resolve().is_relative_to(here.resolve())
        if loops or here.name == "__pycache__" or {"pyvenv.cfg", "run.json"} & set(names):
            subfolders.clear()
            continue
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        yield here
        files = (here / name for name in names if not name.startswith("."))
        yield from (file for file in files if file.is_file())


def _size(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.is_file())


def _texts(settings: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yields (dotted key, value) for each string or path in the nested settings."""
    if isinstance(settings, str | PurePath):
        yield key, settings
    elif isinstance(settings, dict):
        for name, value in settings.items():
            yield from _texts(value, f"{key}.{name}")
    elif isinstance(settings, list | tuple):
        for value in settings:
            yield from _texts(value, key)
