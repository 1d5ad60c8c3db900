"""The user's own code that a config names, and digests that tell when it has been edited."""

import ast
import hashlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from oarlock.config import Config
from oarlock.config.checking import ALGORITHMS
from oarlock.runs.run import Run
from oarlock.sampling.making import env_code, is_env_object


def named(config: Config, also_given: bool = True) -> list[str]:
    """The import strings of its algorithm, model, env and scripts that are not Oarlock's."""
    algorithm = [] if config.algorithm in ALGORITHMS else [config.algorithm]
    return [*algorithm, *config.outside_code(), *env_code(config, also_given), *config._scripts()]


def digests(config: Config, search: Sequence[Path]) -> dict[str, str]:
    """Of each of the user's files that the config names, and of those that they import.

    Of an env that was given as an object, or that a script defines, it is that of its definition.
    """
    folders, found = [*search, Path.cwd()], dict[str, Path]()
    for source in (name.rpartition(":")[0] for name in named(config, also_given=False)):
        if not source.endswith(".py"):
            _add_module(source, folders, found)
        elif path := _first(source, folders):
            _add_file(source, path, folders, found)
    result = {name: digest for name, path in found.items() if (digest := file_digest(path))}
    with suppress(OSError, TypeError):  # there is no such env, or Python has not kept its source
        result[config.env.id] = _digest(inspect.getsource(_unnamed_env(config)).encode())
    return result


def edited(run: Run, now: dict[str, str]) -> dict[str, str]:
    """The files whose ``digests`` are not the run's, each with the digest that it had."""
    then = run._about.get("code_digests", {})
    return {name: then[name] for name in now if then.get(name, now[name]) != now[name]}


def file_digest(path: Path) -> str | None:
    with suppress(OSError):
        return _digest(path.read_bytes())
    return None


def is_installed(path: Path) -> bool:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return any(path.is_relative_to(folder) for folder in folders)


def _digest(text: bytes) -> str:
    return hashlib.sha256(b"\n".join(text.splitlines())).hexdigest()[:16]


def _unnamed_env(config: Config) -> Any:
    env, (module, _, name) = config.env._given, config.env.id.partition(":")
    if env is None and module == "__main__":
        return vars(sys.modules[module]).get(name)
    return type(env.unwrapped) if is_env_object(env) and "unwrapped" in dir(env) else env


def _first(name: str, folders: Sequence[Path]) -> Path | None:
    paths = (folder / Path(name).expanduser() for folder in folders)
    return next((path for path in paths if path.is_file()), None)


def _add_module(module: str, folders: Sequence[Path], found: dict[str, Path]) -> None:
    """With the packages that it lies in. A project that is on Python's path counts too."""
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
    if name in found or path.resolve() in found.values():
        return
    found[name] = path = path.resolve()
    packages = [folder for folder in path.parents if (folder / "__init__.py").is_file()]
    folders = [*(folder.parent for folder in packages[-1:]), path.parent, *folders]
    for level, module in _imports(path):
        if level:
            _add_module(module, path.parents[level - 1 : level], found)
        else:
            _add_module(module, folders, found)


def _imports(path: Path) -> Iterator[tuple[int, str]]:
    """Each dotted name that may be a module, after its count of leading dots."""
    with suppress(OSError, SyntaxError, ValueError):  # importing the file will say what is wrong
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                prefix = f"{node.module}." if node.module else ""
                yield from ((node.level, prefix + alias.name) for alias in node.names)
