"""The user's own code that a config names, and digests that tell when it has been edited."""

import ast
import hashlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import gymnasium

from oarlock.config import Config
from oarlock.config.building_envs import env_code, is_env_object
from oarlock.config.checking import ALGORITHMS
from oarlock.envs.wrappers import layers
from oarlock.runs.run import Run
from oarlock.state.fields import is_plain


def named(config: Config, also_given: bool = True) -> list[str]:
    """The import strings of its algorithm, model, env and scripts that are not Oarlock's."""
    algorithm = [] if config.algorithm in ALGORITHMS else [config.algorithm]
    return [*algorithm, *config.outside_code(), *env_code(config, also_given), *config.scripts()]


def digests(config: Config, search: Sequence[Path]) -> dict[str, str]:
    """Digests of the user's files that the config names, and of the files that they import.

    An env defined in a script, or given as an object, also gets a digest of its definition.
    """
    folders, found = [*search, Path.cwd()], dict[str, Path]()
    sources = [name.rpartition(":")[0] for name in named(config, also_given=False)]
    if spec := gymnasium.registry.get(config.env.id.rpartition(":")[2]):
        sources += [spec.entry_point.partition(":")[0]] if isinstance(spec.entry_point, str) else []
    definitions = _definitions(_unnamed_env(config))
    for source in sources + [each.__module__ for each in definitions if each.__module__]:
        if not source.endswith(".py"):
            _add_module(source, folders, found)
        elif path := _first(source, folders):
            _add_file(source, path, folders, found)
    result = {name: digest for name, path in found.items() if (digest := file_digest(path))}
    texts = [text for text in map(_source_of, definitions) if text]
    if texts := texts + _options_of(config.env._given):
        result[config.env.id] = _digest("\n".join(texts).encode())
    return result


def edited(run: Run, now: dict[str, str]) -> dict[str, str]:
    """The files whose digest in ``now`` differs from the run's, each with its old digest."""
    then = run._about.get("code_digests", {})
    return {name: then[name] for name in now if then.get(name, now[name]) != now[name]}


def file_digest(path: Path) -> str | None:
    with suppress(OSError):
        return _digest(path.read_bytes())
    return None


def is_installed(path: Path) -> bool:
    return any(map(path.is_relative_to, _installation_folders()))


@cache
def _installation_folders() -> list[str]:
    return [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]


def _digest(text: bytes) -> str:
    return hashlib.sha256(b"\n".join(text.splitlines())).hexdigest()[:16]


def _unnamed_env(config: Config) -> Any:
    env, (module, _, name) = config.env._given, config.env.id.partition(":")
    if env is None and module == "__main__":
        return vars(sys.modules[module]).get(name)
    return type(env.unwrapped) if is_env_object(env) and "unwrapped" in dir(env) else env


def _definitions(env: Any) -> list[Any]:
    """The class or function that makes the env, and those that such a function names."""
    env = env.func if isinstance(env, partial) else env
    if inspect.isfunction(env):
        names = inspect.getclosurevars(env)
        used = [*names.nonlocals.values(), *names.globals.values()]
        modules = [each for each in used if inspect.ismodule(each)]
        used += [vars(module).get(name) for module in modules for name in sorted(names.unbound)]
        return [env, *(each for each in used if inspect.isclass(each) or inspect.isfunction(each))]
    return [env] if inspect.isclass(env) else []


def _source_of(definition: Any) -> str:
    with suppress(OSError, TypeError):  # the source is unavailable
        if not is_installed(Path(inspect.getfile(definition))):
            return inspect.getsource(definition)
    return ""


def _options_of(given: Any) -> list[str]:
    """The plain arguments of a ``partial``, or the init arguments that an env object stores."""
    options: list[tuple[Any, Any]] = []
    if isinstance(given, partial):
        options = [*enumerate(given.args), *sorted(given.keywords.items())]
    elif is_env_object(given):
        inner = layers(given)[-1]
        names = inspect.signature(type(inner).__init__).parameters
        options = [(name, vars(inner).get(name)) for name in names if name in vars(inner)]
    return [f"{name}={value!r}" for name, value in options if is_plain(value)]


def _first(name: str, folders: Sequence[Path]) -> Path | None:
    paths = (folder / Path(name).expanduser() for folder in folders)
    return next((path for path in paths if path.is_file()), None)


def _add_module(module: str, folders: Sequence[Path], found: dict[str, Path]) -> None:
    """Adds a module and its parent packages. Also searches non-installed folders on sys.path."""
    parts = module.split(".")
    if parts[0] in ("oarlock", "__main__", *sys.stdlib_module_names):
        return
    roots = [*folders, *(path for path in map(Path, sys.path) if not is_installed(path))]
    for count in range(1, len(parts) + 1):
        stem = "/".join(parts[:count])
        for name in (f"{stem}/__init__.py", f"{stem}.py"):
            if path := _first(name, roots):
                _add_file(name, path, folders, found)


def _add_file(name: str, path: Path, folders: Sequence[Path], found: dict[str, Path]) -> None:
    if path.resolve() in found.values():
        return
    for folder in path.resolve().parents:  # files of two packages may have one name
        name = f"{folder.name}/{name}" if name in found else name
    found[name] = path = path.resolve()
    packages = [folder for folder in path.parents if (folder / "__init__.py").is_file()]
    folders = [*(folder.parent for folder in packages[-1:]), path.parent, *folders]
    for level, module in _imports(path):
        if level:
            _add_module(module, path.parents[level - 1 : level], found)
        else:
            _add_module(module, folders, found)


def _imports(path: Path) -> Iterator[tuple[int, str]]:
    """Yields (relative import level, dotted name) for each import that may be a module."""
    with suppress(OSError, SyntaxError, ValueError):  # importing the file will say what is wrong
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                prefix = f"{node.module}." if node.module else ""
                yield from ((node.level, prefix + alias.name) for alias in node.names)
