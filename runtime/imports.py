"""Turns ``module:attribute`` and ``file.py:attribute`` into the object that they name."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from oarlock.errors import InputError, suggest

# Names in these packages pass for our own code, so no search folder may stand in for them.
_NEVER_SEARCHED = ("oarlock", "gymnasium", "mpe2")

_loaded: dict[Path, ModuleType] = {}


def import_attribute(spec: str, search: Sequence[Path] = ()) -> Any:
    """The object that ``spec`` names. ``search`` is tried first, then the working directory."""
    source, _, attribute = spec.rpartition(":")
    if not source or not attribute:
        raise InputError(f"{spec!r} is not of the form 'module:name' or 'file.py:name'.")
    found: Any = import_source(source, search)
    for name in attribute.split("."):
        if not hasattr(found, name):
            public = [other for other in dir(found) if not other.startswith("_")]
            raise InputError(f"{source} has no {attribute!r}. {suggest(name, public)}".strip())
        found = getattr(found, name)
    return found


def import_source(source: str, search: Sequence[Path] = ()) -> ModuleType:
    """The module that ``source``, a dotted name or the path of a ``.py`` file, stands for."""
    folders = list(dict.fromkeys(Path(folder).resolve() for folder in (*search, Path.cwd())))
    importlib.invalidate_caches()
    try:
        if source.endswith(".py"):
            return _load(_find_file(source, folders))
        return _import_module(source, folders)
    except ModuleNotFoundError as error:
        if f"{source}.".startswith(f"{error.name}."):
            raise InputError(
                f"No module {source!r} is installed or lies in {_listed(folders)}."
            ) from error
        raise InputError(f"{source} cannot be imported: {error}.") from error
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}.") from error


def _listed(folders: Sequence[Path]) -> str:
    return " or ".join(map(str, folders))


def _find_file(source: str, folders: Sequence[Path]) -> Path:
    paths = list(dict.fromkeys(folder / Path(source).expanduser() for folder in folders))
    for path in paths:
        if path.is_file():
            return path
    parents = [path.parent for path in paths]
    nearby = [file.name for parent in parents for file in parent.glob("*.py")]
    name = Path(source).name
    raise InputError(f"No file {name!r} in {_listed(parents)}. {suggest(name, nearby)}".strip())


def _import_module(name: str, folders: Sequence[Path]) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"{name!r} is neither a module's name nor a path that ends in '.py'.")
    root, dot, rest = name.partition(".")
    for folder in () if root in _NEVER_SEARCHED else folders:
        spec = PathFinder.find_spec(root, [str(folder)])
        if spec is not None and spec.origin is not None:
            module = _load(Path(spec.origin))
            if rest and not hasattr(module, "__path__"):
                raise ModuleNotFoundError(name=name)
            return importlib.import_module(module.__name__ + dot + rest) if rest else module
        if spec is not None:  # a folder without __init__.py
            _make_importable(folder)
    return importlib.import_module(name)


def _make_importable(folder: Path) -> None:
    # Last on the path: a user's file must not shadow a library that is imported later.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _load(path: Path) -> ModuleType:
    """Runs a file once, under its own name unless that belongs to some other module."""
    path = path.resolve()
    if path in _loaded:
        return _loaded[path]
    home = path.parent if path.name == "__init__.py" else path.with_suffix("")
    name = home.name
    for known in (sys.modules.get(name), sys.modules.get("__main__")):
        if known is not None and _same_file(getattr(known, "__file__", None), path):
            return known
    _make_importable(home.parent)  # so that it can import its neighbours
    if not _is_free(name, path):
        name = f"{name.replace('.', '_')}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    _loaded[path] = module
    return module


def _is_free(name: str, path: Path) -> bool:
    if name in sys.modules or not name.isidentifier():
        return False
    spec = importlib.util.find_spec(name)
    return spec is None or _same_file(spec.origin, path)


def _same_file(file: str | None, path: Path) -> bool:
    return file is not None and Path(file).resolve() == path
