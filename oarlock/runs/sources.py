"""Reads a config, with a trust check if it is a run's stored config or extends one."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from oarlock.config import Config, files
from oarlock.config.checking import respelled
from oarlock.config.composing import Source, compose, is_stored
from oarlock.config.fixed import entries
from oarlock.config.stored import check_stored
from oarlock.config.stored_arrays import with_arrays_stored
from oarlock.envs.make import is_env_id, known_envs
from oarlock.errors import InputError, suggest
from oarlock.runs import own_code, trust
from oarlock.runs.run import Run, code_folders
from oarlock.runs.stored_config import algorithm_code, read_keys
from oarlock.runs.trust import Trust, sending_keys


def read_source(
    config: str | os.PathLike[str] | Mapping[str, Any] | Source,
    other_env: bool = False,
    trusted: Trust = False,
) -> Source:
    """An env's name, or a file of data, stands for a config with that key alone.

    With ``other_env``, shipped configs lose the options of their own env.
    """
    if isinstance(config, Source):
        return config
    if isinstance(config, Mapping):
        layer = files.Layer(with_arrays_stored(config), Path())
        return read_layers(files.chain(layer), other_env, trusted)
    name = os.fspath(config)
    if Path(name).suffix.lower() in (".csv", ".tsv", ".npz"):
        return read_source({"data": name})._replace(name=Path(name).stem)
    try:
        path = files.find(name)
    except InputError as error:
        if not isinstance(config, str) or Path(name).suffix.lower() in (".yaml", ".yml", ".json"):
            raise
        if is_env_id(name):
            short = re.sub(r"[^\w.-]+", "-", name.rpartition(":")[2])
            return read_source({"env": {"id": name}})._replace(name=short)
        if "Did you mean" not in str(error) and (hint := suggest(name, known_envs())):
            raise InputError(f"There is no config, file or env called {name!r}. {hint}") from None
        raise
    layers = files.chain(files.read_layer(path))
    source = read_layers(layers, other_env, trusted)
    return source._replace(name=path.stem, stored=is_stored(layers[-1]))


def read_layers(
    layers: Sequence[files.Layer], other_env: bool = False, trusted: Trust = False
) -> Source:
    """``compose`` with a trust check. Of a run's code, only its algorithm is imported here."""

    def folders_of_run(layer: files.Layer, path: Path) -> list[Path]:
        run = Run(path)
        trust.require(run, algorithm_code(files.merge({}, layer.keys)), trusted)
        return [*code_folders(run), layer.folder.resolve()] if _names_code(run) else []

    return compose(layers, folders_of_run, other_env)


def require_trust(source: Source, config: Config, trusted: Trust) -> None:
    """Checks trust in the runs that ``source`` inherits from. Call it before using ``config``."""
    for run in map(Run, source.runs):
        keys = respelled(Config, read_keys(run)[0])
        obeyed = sending_keys(config, source.given)
        # The run's folders are searched, so any code that the config names could come from them.
        code = own_code.named(config, also_given=False) if _names_code(run) else []
        vouched = [
            x["run"] for *_, x in entries(config.fixed) if type(x) is dict and x.get("trust")
        ]
        trust.require(run, [*code, *(vouched if keys.get("fixed") else []), *obeyed], trusted)


def _names_code(run: Run) -> bool:
    """Whether the run names code. If not, skip its folders: they could shadow the user's code."""
    keys = read_keys(run)[0]
    return bool(algorithm_code(keys) or own_code.named(check_stored(keys)))
