"""All migrations of stored runs from older formats to the current one.

Keys added after a run was stored are handled elsewhere, by the config class's ``when_absent``.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from oarlock.config import Config, files
from oarlock.config.names import flattened
from oarlock.config.stored import absent_keys
from oarlock.envs import Observation, Team
from oarlock.envs.atari import is_atari
from oarlock.envs.gymnasium_team import agent_spaces
from oarlock.flags import with_words_as
from oarlock.runs import checkpoints, storage
from oarlock.runs.acting import MaskWatch, PolicyNotes
from oarlock.runs.run import Run, read_codec
from oarlock.state.fields import TYPES

# The defaults of formats 1 and 2, which those runs store as values. Today's default is null.
OLD_DEFAULTS = {"eval.max_steps": 10_000, "eval.sample": False}
# Normalised rewards had a spread of 1 before the statistics said what it is.
OLD_REWARD_STATISTICS = {"spread": 1.0}
# The keys whose defaults changed when rules came in. Earlier runs do not list their `by_rule`.
_BEFORE_RULES = (
    *("env.copies", "rollout_steps", "epochs", "batch_size", "warmup_steps", "updates_per_step"),
    *("replay.n_step", "gamma", "gae_lambda", "tau", "alpha", "value_clip", "entropy_bonus"),
    *("learning_rate", "actor_lr", "critic_lr", "epsilon", "optimizer", "dueling", "hidden"),
    *("convolutions", "frame_scale", "normalise_features", "centring_steps"),
    *("normalise_rewards", "normalise_values", "normalise_advantages"),
)
# Maps each setting's location in an old checkpoint to its possible current locations.
_MOVED_SETTINGS = {
    ("agent", "noise_probability"): [("agent", "exploration", "probability")],
    **{
        ("agent", name): [("agent", "passes", name), ("learner", "passes", name)]
        for name in ("epochs", "minibatches")
    },
    **{
        ("learner", name): [("learner", "targets", name)]
        for name in ("gae_lambda", "normalise_advantages")
    },
}


def as_written(keys: dict[str, Any], about: Mapping[str, Any]) -> dict[str, Any]:
    """A run's keys, given its run.json. Before format 3, a bare ``no`` in kwargs was text."""
    return with_words_as(str, keys) if about["format_version"] < 3 else keys


def as_trained(config: Config, run: Run) -> Config:
    """Adjusts a run's config so that it still builds the env that its stored spaces describe."""
    codec, env, changes = read_codec(run), config.env, dict[str, Any]()
    # In format 1, some spellings of an Atari id skipped the preprocessing, and gave colour frames.
    shape = codec.team.frame_shape or (0,)
    is_raw = shape[-1] == 3 and shape[0] >= 200 and is_atari(env.id)
    if is_raw and not env.wrappers and "obs_type" not in env.kwargs:
        changes["kwargs"] = env.kwargs | {"obs_type": "rgb"}
    # Before format 3, multi-agent algorithms treated Tuple or Dict spaces with a scalar reward as a
    # single agent.
    if env.team is None and config.for_teams and not codec.by_name:
        changes |= {"team": False} if agent_spaces(*codec.spaces[codec.keys[0]]) else {}
    return config.model_copy(update={"env": env.model_copy(update=changes)})


def old_defaults(keys: dict[str, Any], run: Run, search: Sequence[Path]) -> dict[str, Any]:
    """This run's defaults that are by rule, or differ from today's. ``keys`` are its own."""
    chosen = {key: _at(keys, key) for key in run._about.get("by_rule", _BEFORE_RULES)}
    chosen = {key: value for key, value in chosen.items() if value is not None}
    defaults = files.merge(absent_keys(keys, search), chosen)
    if run._about["format_version"] >= 3:
        return defaults
    flat = flattened(keys)
    kept = {key: flat[key] for key in (*Config.when_absent, "env.team") if key in flat}
    return files.merge(files.merge({}, OLD_DEFAULTS | kept), defaults)


def _at(keys: Any, dotted: str) -> Any:
    for part in dotted.split("."):
        keys = keys.get(part) if isinstance(keys, dict) else None
    return keys


def as_comparable(keys: dict[str, Any], run: Run) -> dict[str, Any]:
    """A run's dotted keys, with old defaults replaced by current ones where they are equivalent."""
    same: dict[str, Any] = {"env.team": None}  # the spaces already determine it
    if run._about["format_version"] < 3:
        same |= {key: None for key, value in OLD_DEFAULTS.items() if keys.get(key) == value}
        has_images = "spaces" in run._about and read_codec(run).team.images
        is_grid = any(name in str(keys.get("env.id")) for name in ("Foraging-", "rware-"))
        same["pad_images"] = keys.get("pad_images", False) or not has_images
        same["env.terminal_at_limit"] = keys.get("env.terminal_at_limit", True) and is_grid
    return keys | same


def in_todays_layout(
    checkpoint: dict[str, Any], agent: dict[str, Any], learner: dict[str, Any]
) -> dict[str, Any]:
    """Migrates a checkpoint. ``agent`` and ``learner`` are fresh state dicts of the same config."""
    new = {"agent": agent, "learner": learner}
    state = checkpoint | {part: _with_whole_observations(checkpoint[part]) for part in new}
    if isinstance(envs := state.get("worker", {}).get("envs"), dict):
        _name_grid_attributes(envs.get("envs", envs))
    if rewards := state["agent"].get("reward_normaliser"):
        state["agent"]["reward_normaliser"] = OLD_REWARD_STATISTICS | rewards
    for (part, name), homes in _MOVED_SETTINGS.items():
        if name not in state[part] or name in new[part]:
            continue
        for owner, holder, setting in homes:
            if setting in (new[owner].get(holder) or {}):
                inner = state[owner].setdefault(
                    holder, _shared_with_agent(new[owner][holder], state)
                )
                inner[setting] = state[part].pop(name)
                break
    return state


def _name_grid_attributes(envs: dict[str, Any]) -> None:
    """Foraging and the warehouse once saved tables, where a compiled env saves its attributes."""
    if "world" not in envs or "generators" in envs:
        return
    world = envs["world"]
    is_foraging, (steps, other) = "foods" in world, world.pop("episodes").T
    world |= {"stream": world.pop("streams"), "steps": steps}
    world |= (
        {"spawned": other} if is_foraging else {"idle_steps": other, "floor": world.pop("floors")}
    )
    envs |= {"generators": [], "acting": True}


def _shared_with_agent(holder: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    """The agent's saved ``noise`` and ``rng``, where a setting's new holder shares them."""
    return {name: state["agent"][name] for name in ("noise", "rng") if name in holder}


def _with_whole_observations(state: Any) -> Any:
    """Moves ``state`` into each saved ``Observation``. Before format 3 it was stored separately."""
    if isinstance(state, list):
        return [*map(_with_whole_observations, state)]
    if not isinstance(state, dict):
        return state
    state = {name: _with_whole_observations(value) for name, value in state.items()}
    for name, tag in state.get(TYPES, {}).items():
        if name in state:
            _add_state_field(state[name], tag)
    return state


def _add_state_field(value: Any, tag: dict[str, Any]) -> None:
    if tag.get("class") == "Observation" and tag.get("fields") == ["values", "alive", "mask"]:
        tag["fields"].append("state")
        value.append(tag.pop("beside", {}).get("values", {}).get("state"))
    for key, inner in tag.get("items", {}).items():
        _add_state_field(value[int(key) if isinstance(value, list) else key], inner)


def ignores_eval_sample(run: Run) -> bool:
    """Before format 3, ``load`` took the best actions, whatever the run was scored on."""
    return run._about["format_version"] < 3


def with_masks(acting: PolicyNotes, run: Run, team: Team) -> PolicyNotes:
    """Infers the masked agents from a checkpoint. Before format 3, policy files omitted them."""
    if run._about["format_version"] >= 3 or acting.masked:
        return acting
    watch, worker = MaskWatch(team), _last_checkpoint(run.path).get("worker", {})
    if "obs" in worker:
        watch.see([Observation(*worker["obs"])])
    return acting._replace(masked=watch.acting(False).masked)


def value_statistics(policy: Path, notes: Mapping[str, Any]) -> dict[str, Any]:
    """A policy's value statistics. Before format 3, they are in the run's last checkpoint."""
    if notes.get("format_version", 3) >= 3:
        return notes.get("value_statistics", {})
    state = _last_checkpoint(policy.parent)
    return state.get("agent", {}) | state.get("learner", {})


def _last_checkpoint(folder: Path) -> dict[str, Any]:
    steps = checkpoints.stored(folder / "checkpoints")
    with suppress(ValueError):  # there is none, or it is damaged
        return storage.read_state(steps[max(steps)])
    return {}
