"""Writes a run's config.yaml, and reads it back with a trust check."""

from pathlib import Path
from typing import Any

import numpy as np

from oarlock import secrets
from oarlock.config import Config, files
from oarlock.config.building_envs import env_code
from oarlock.config.checking import respelled
from oarlock.config.fixed import entries, is_frozen
from oarlock.config.stored import check_stored
from oarlock.config.stored_arrays import stored_arrays
from oarlock.envs.make import names_outside_code
from oarlock.runs import migrate, storage, trust
from oarlock.runs.run import FIXED_FILE, Run, code_folders
from oarlock.runs.trust import Trust


def write_config(folder: Path, config: Config) -> None:
    """If the config has a secret, makes the whole folder private: checkpoints store it too."""
    keys, path = config.model_dump(), folder / "config.yaml"
    is_private = secrets.has_secret(keys)
    if is_private:
        folder.chmod(0o700)
    for array in stored_arrays(keys):
        if not (folder / array).exists():
            storage.write_whole(folder / array, array.read())
    storage.write_whole(path, files.dump(keys).encode(), is_private)


def read_keys(run: Run) -> tuple[dict[str, Any], dict[str, str]]:
    """The unvalidated keys, and each one's location in the file. Imports nothing."""
    keys, places = files.read_with_places(run.path / "config.yaml")
    return migrate.as_written(keys, run._about), places


def read_config(run: Run, trusted: Trust, needs_env: bool, needs_fixed: bool = True) -> Config:
    """The run's config. Env and fixed-agent code need trust only if the ``needs_`` flag is set."""
    keys, places = read_keys(run)
    if names := algorithm_code(keys):  # validating the config imports this code
        trust.require(run, names + (env_code_as_written(keys) if needs_env else []), trusted)
    config = check_stored(keys, code_folders(run), places)
    names = [*config.outside_code(), *(env_code(config) if needs_env else [])]
    trust.require(run, names + (code_of_fixed_agents(run, config) if needs_fixed else []), trusted)
    return migrate.as_trained(config, run)


def algorithm_code(keys: dict[str, Any]) -> list[str]:
    name = respelled(Config, keys).get("algorithm")
    return [name] if isinstance(name, str) and ":" in name else []


def env_code_as_written(keys: dict[str, Any]) -> list[str]:
    """``env_code``, for keys that cannot be checked until their algorithm is trusted."""
    env = respelled(Config, keys).get("env")
    wrappers = env.get("wrappers") if isinstance(env, dict) else None
    parts = [env, *(wrappers if isinstance(wrappers, list) else [])]
    names = (str(part.get("id") if isinstance(part, dict) else part) for part in parts)
    return list(filter(names_outside_code, names))


def code_of_fixed_agents(run: Run, config: Config) -> list[str]:
    names = config.scripts()
    for note in read_fixed(run, config)[1]["frozen"].values() if config.fixed else ():
        keys = files.parse(note["config"])
        names += algorithm_code(keys) or check_stored(keys).outside_code()
    return names


def read_fixed(run: Run, config: Config) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays and the notes of a run that has ``fixed`` agents."""
    path = run.path / FIXED_FILE
    arrays, notes = storage.read_arrays_and_notes(path)
    for key, pattern, player in entries(config.fixed):
        if is_frozen(player) and key not in notes.get("frozen", ()):
            raise storage.DamagedError(path, f"it has no policy for {pattern}")
    return arrays, notes
