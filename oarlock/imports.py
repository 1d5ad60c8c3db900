"""Turns ``module:attribute`` and ``file.py:attribute`` into the object that they name."""

import ast
import hashlib
import importlib
import importlib.util
import pkgutil
import py_compile
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.machinery import PathFinder, SourcelessFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from oarlock.errors import InputError, suggest

# Names in these packages pass for our own code, so no search folder may stand in for them.
_NEVER_SEARCHED = (
    *("oarlock", "gymnasium", "gymnasium_robotics"),
    *("ale_py", "lbforaging", "mpe2", "rware"),
)
_STANDARD = Path(ast.__file__).resolve().parent  # Python's own library
_HERE = Path(__file__).resolve().parent
_OURS = [_HERE, *(_HERE.with_name(name) for name in ("agents", "algorithms", "models"))]


class _Source(NamedTuple):
    path: Path
    digest: bytes | None  # when it ran; None if it is known to have changed since


_loaded: dict[Path, ModuleType] = {}
_sources: dict[str, _Source] = {}  # of the user's own modules, by name
_added: list[str] = []  # to sys.path
_held: ContextVar[dict[Any, ModuleType] | None] = ContextVar("held", default=None)


@contextmanager
def edits_ignored() -> Iterator[None]:
    """Within it, each source stays the module that it first was: a run must not change its code."""
    token = _held.set({} if _held.get() is None else _held.get())
    try:
        yield
    finally:
        _held.reset(token)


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
    """The module that ``source``, a dotted name or the path of a ``.py`` file, stands for.

    The user's own files run once, and again after any of them has been edited.
    """
    folders = list(dict.fromkeys(Path(folder).resolve() for folder in (*search, Path.cwd())))
    held, key = _held.get(), (source, *folders)
    if held is None:
        return _import(source, folders)
    if key not in held:
        held[key] = _import(source, folders)
    return held[key]


def _import(source: str, folders: list[Path]) -> ModuleType:
    importlib.invalidate_caches()
    try:
        if not source.endswith(".py") and source.partition(".")[0] in _NEVER_SEARCHED:
            return _import_module(source, [])
        file = _find_file(source, folders).resolve() if source.endswith(".py") else None
        homes = [_package_root(file).parent, file.parent, *folders] if file else folders
        # The user may have imported it already.
        top = _package_root(file).stem if file else source.partition(".")[0]
        _remember([name for name in list(sys.modules) if f"{name}.".startswith(f"{top}.")], homes)
        _forget_stale(homes)
        before = set(sys.modules)
        try:
            return _import_file(file, homes) if file else _import_module(source, folders)
        finally:
            _remember(sys.modules.keys() - before, homes)
    except ModuleNotFoundError as error:
        if f"{source}.".startswith(f"{error.name}."):
            package, _, last = source.rpartition(".")
            parts = pkgutil.iter_modules(getattr(sys.modules.get(package), "__path__", []))
            hint = suggest(last, [part.name for part in parts])
            raise InputError(
                f"No module {source!r} is installed or lies in {_listed(folders)}. {hint}".strip()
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
    for folder in folders:
        spec = PathFinder.find_spec(root, [str(folder)])
        if spec is not None and spec.origin is not None:
            _make_importable([folder, *folders])
            module = _load(Path(spec.origin))
            if rest and not hasattr(module, "__path__"):
                raise ModuleNotFoundError(name=name)
            return _import_dotted(module.__name__ + dot + rest) if rest else module
        if spec is not None:  # a folder without __init__.py
            _make_importable([folder])
    return _import_dotted(name)


def _import_dotted(name: str) -> ModuleType:
    """Some packages offer a module from elsewhere as an attribute."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        package, _, last = name.rpartition(".")
        module = getattr(sys.modules.get(package), last, None)
        if error.name == name and isinstance(module, ModuleType):
            return module
        raise


def _import_file(file: Path, homes: Sequence[Path]) -> ModuleType:
    """A file in a package is imported as a part of it, so that its relative imports work."""
    for known in (_loaded.get(file), sys.modules.get(file.stem), sys.modules.get("__main__")):
        if known is not None and _same_file(getattr(known, "__file__", None), file):
            return known
    _make_importable(homes)
    root = _package_root(file)
    parts = file.with_suffix("").relative_to(root).parts if root != file else ()
    if not parts or not all(part.isidentifier() for part in parts):
        return _load(file)
    package = _load(root / "__init__.py").__name__
    return importlib.import_module(".".join([package, *parts]).removesuffix(".__init__"))


def _package_root(file: Path) -> Path:
    """The outermost package that holds the file; the file itself if none does.

    A folder without ``__init__.py`` counts if the file's relative imports reach it.
    """
    nodes = ast.walk(ast.parse(file.read_bytes(), file))
    levels = max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)
    root = file
    for level, folder in enumerate(file.parents[:-1]):
        if level >= levels and not (folder / "__init__.py").is_file():
            break
        root = folder
    return root


def _make_importable(folders: Sequence[Path]) -> None:
    """Last on the path, as a user's file must not shadow a library; but before other projects."""
    wanted = [*dict.fromkeys(map(str, folders))]
    others, rest = [], sys.path[::-1]
    for entry in filter(rest.__contains__, _added):
        rest.remove(entry)  # its last place: the user may have put it on the path as well
        others += [entry] * (entry not in wanted)
    _added[:] = [entry for entry in wanted if entry not in rest] + others
    sys.path[:] = rest[::-1] + _added


def is_users_file(path: Path) -> bool:
    """Whether it lies outside Python's library, the installed packages and Oarlock."""
    path = path.resolve()
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    return path.is_file() and not (is_installed or _within(path, [_STANDARD, *_OURS]))


def _remember(names: Iterable[str], homes: Sequence[Path]) -> None:
    for name in names:
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        is_ours = name.partition(".")[0] in (*_NEVER_SEARCHED, "__main__", "__mp_main__")
        if isinstance(file, str) and file.endswith(".py") and not (is_ours or name in _sources):
            path = Path(file).resolve()
            if _within(path, homes) and is_users_file(path):
                _sources[name] = _Source(path, None if _outdates_bytecode(path) else _digest(path))


def _outdates_bytecode(path: Path) -> bool:
    """Whether a file has been edited since Python last imported it."""
    if sys.dont_write_bytecode:  # then its bytecode may be older than that import
        return False
    with suppress(OSError, ImportError, EOFError, ValueError):
        cached = SourcelessFileLoader("cached", importlib.util.cache_from_source(str(path)))
        then = cached.get_code("cached")
        try:
            return then != compile(path.read_bytes(), path, "exec", dont_inherit=True)
        except SyntaxError:
            return True
    return False


def _forget_stale(homes: Sequence[Path]) -> None:
    """Drops a project's modules if one was edited, and those of others whose names it has too."""
    own = {name: source for name, source in _sources.items() if _within(source.path, homes)}
    edited = any(_digest(path) not in (digest, None) for path, digest in own.values())
    for name, (path, _) in list(_sources.items()):
        if name in own and edited:
            # Python trusts bytecode by size and whole seconds, which a quick edit can leave alone.
            if Path(importlib.util.cache_from_source(str(path))).exists():
                with suppress(OSError):
                    py_compile.compile(str(path), quiet=2)
        elif not _is_shadowed(name.partition(".")[0], path, homes):
            continue
        del _sources[name]
        _loaded.pop(path, None)
        sys.modules.pop(name, None)


def _is_shadowed(top: str, path: Path, homes: Sequence[Path]) -> bool:
    """Whether in these folders ``top`` names something that does not hold ``path``."""
    for home in homes:
        if (home / top / "__init__.py").is_file():
            return not path.is_relative_to((home / top).resolve())
        if (home / f"{top}.py").is_file():
            return path != (home / f"{top}.py").resolve()
    return False


def _within(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _digest(path: Path) -> bytes | None:
    with suppress(OSError):
        return hashlib.sha256(path.read_bytes()).digest()
    return None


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
    if not _is_free(name, path):
        name = f"{name.replace('.', '_')}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        if path.is_file():  # a package may have no __init__.py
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
    if spec is not None and spec.origin is None:  # a folder without __init__.py
        return not path.is_file()
    return spec is None or _same_file(spec.origin, path)


def _same_file(file: str | None, path: Path) -> bool:
    return file is not None and Path(file).resolve() == path
