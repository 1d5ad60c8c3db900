"""What a run of an earlier format did, where its config alone does not say so.

A key that is newer than a run is not here: its config class gives it in ``when_absent``.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from oarlock.config import Config, files
from oarlock.config.names import flattened
from oarlock.config.stored import absent_keys
from oarlock.envs.atari import is_atari
from oarlock.envs.gymnasium_team import agent_spaces
from oarlock.flags import with_words_as
from oarlock.runs.run import Run, read_codec

# The defaults of formats 1 and 2, which those runs store as values. Today's default is null.
OLD_DEFAULTS = {"eval.max_steps": 10_000, "eval.sample": False}


def as_written(keys: dict[str, Any], about: Mapping[str, Any]) -> dict[str, Any]:
    """A run's keys, given its run.json. Before format 3, a bare ``no`` in kwargs was text."""
    return with_words_as(str, keys) if about["format_version"] < 3 else keys


def as_trained(config: Config, run: Run) -> Config:
    """A run's config, changed where it would now give another env than its spaces show."""
    codec, env, changes = read_codec(run), config.env, dict[str, Any]()
    # In format 1, some spellings of an Atari id skipped the preprocessing, and gave colour frames.
    shape = codec.team.frame_shape or (0,)
    is_raw = shape[-1] == 3 and shape[0] >= 200 and is_atari(env.id)
    if is_raw and not env.wrappers and "obs_type" not in env.kwargs:
        changes["kwargs"] = env.kwargs | {"obs_type": "rgb"}
    # Before format 3, a team's algorithm took Tuple or Dict spaces with one reward for one agent.
    if env.team is None and config.for_teams and not codec.by_name:
        changes |= {"team": False} if agent_spaces(*codec.spaces[codec.keys[0]]) else {}
    return config.model_copy(update={"env": env.model_copy(update=changes)})


def old_defaults(keys: dict[str, Any], run: Run, search: Sequence[Path]) -> dict[str, Any]:
    """The defaults that this run had where today's differ, as a tree. ``keys`` are its own."""
    if run._about["format_version"] >= 3:
        return absent_keys(keys, search)
    flat = flattened(keys)
    kept = {key: flat[key] for key in (*Config.when_absent, "env.team") if key in flat}
    return files.merge(files.merge({}, OLD_DEFAULTS | kept), absent_keys(keys, search))


def as_comparable(keys: dict[str, Any], run: Run) -> dict[str, Any]:
    """A run's dotted keys, with today's default wherever an older one made no difference."""
    same: dict[str, Any] = {"env.team": None}  # the spaces say it
    if run._about["format_version"] < 3:
        same |= {key: None for key, value in OLD_DEFAULTS.items() if keys.get(key) == value}
        has_images = "spaces" in run._about and read_codec(run).team.images
        is_grid = any(name in str(keys.get("env.id")) for name in ("Foraging-", "rware-"))
        same["pad_images"] = keys.get("pad_images", False) or not has_images
        same["env.terminal_at_limit"] = keys.get("env.terminal_at_limit", True) and is_grid
    return keys | same
