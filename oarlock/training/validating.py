"""Validates a config, with the defaults that need no env."""

from collections.abc import Mapping
from typing import Any

from oarlock.backend.threads import core_count
from oarlock.config import Config, files
from oarlock.config.checking import check
from oarlock.config.composing import Source, overridden
from oarlock.config.names import flattened, plain
from oarlock.config.stored import check_stored
from oarlock.envs.atari import is_atari
from oarlock.envs.make import usual_spelling
from oarlock.extras import require


def validated(source: Source, overrides: Mapping[str, Any] | None) -> Config:
    """The validated config, with those automatic defaults that need no env."""
    source = overridden(source, overrides)
    config = (check_stored if source.stored else check)(source.keys, source.search, source.places)
    env = config.env.model_copy(update={"id": usual_spelling(config.env.id)})
    config = config.model_copy(update={"env": env})
    files.parse(files.dump(config.model_dump(exclude_unset=True)))  # fails if it cannot be saved
    if config.wandb.project:
        require("wandb", "wandb", "wandb.project")
    update: dict[str, Any] = {"threads": config.threads or config.default_threads(core_count())}
    # The floors keep a short run from spending most of its time on evaluation.
    seldom = 100_000 if is_atari(config.env.id) else 2000
    for name, times, floor in (("log", 100, 1), ("eval", 10, seldom), ("checkpoint", 10, 2000)):
        section = getattr(config, name)
        if section.every is None:
            every = max(-(-config.total_steps // times), floor)
            update[name] = section.model_copy(update={"every": every})
    return config.model_copy(update=update)


def provisional(source: Source) -> Config:
    """``validated``, with stand-ins for an algorithm or a length that is left out."""
    missing, keys = left_out(source), source.keys
    if "algorithm" in missing:  # any algorithm will do to make the env
        common = {plain(name) for name in Config.model_fields}
        written = {plain(key): value for key, value in flattened(keys).items()}
        stand_in = "sac" if written.get("data.online") else "bc"
        keys = {k: v for k, v in keys.items() if plain(k) in common}
        keys |= {"algorithm": stand_in if written.get("data.source") else "ppo"}
    length = {"total_steps": 1000} if "total_steps" in missing else {}
    return validated(source._replace(keys=keys), length)


def left_out(source: Source) -> set[str]:
    """Nothing is chosen for a config that comes from a run, whose env is not yet trusted."""
    return (
        set()
        if source.stored or source.runs
        else {"algorithm", "total_steps"} - written_keys(source)
    )


def written_keys(source: Source) -> set[str]:
    return {plain(key) for key in flattened(source.keys)}
