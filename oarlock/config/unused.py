"""Keys that do nothing beside the other keys, or on the env."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

from oarlock.config.checking import ALGORITHMS
from oarlock.config.keys import keys_of, values_of
from oarlock.config.names import is_within, plain
from oarlock.config.schema import Config

if TYPE_CHECKING:
    from oarlock.envs import Team

_WITH_WORKERS = "files timeout rollout_steps overlap lockstep batch queue max_lag"


def unused_keys(config: Config, given: Collection[str], team: "Team | None" = None) -> list[str]:
    """A sentence for each cause. ``given`` holds the dotted keys that the user wrote."""
    values = values_of(config)
    left = {key for key in values if any(is_within(each, plain(key)) for each in given)}
    if len(left) > len(values) / 2:  # a copy of a run's config, or of what `oarlock config` prints
        left -= {key.name for key in keys_of(type(config)) if values[key.name] == key.field.default}
    # To give one of these is to ask for nothing.
    left -= {key for key, value in values.items() if value is None or value is False}
    left -= {key for key, value in values.items() if value in ([], {})}
    rules = [*_of_any_algorithm(values)]
    if config.algorithm in ALGORITHMS:  # a user's own may read any key in its own way
        rules += [*_of_built_ins(values), *(_on_the_env(values, team) if team else ())]
    sentences = []
    for applies, names, cause in rules:
        if applies and (keys := [key for key in names.split() if key in left]):
            verb = "does" if len(keys) == 1 else "do"
            sentences.append(f"{', '.join(keys)} {verb} nothing {cause}.")
            left -= set(keys)
    return sentences


def _of_any_algorithm(keys: dict[str, Any]) -> Iterator[tuple[Any, str, str]]:
    names = " ".join(f"cluster.{name}" for name in _WITH_WORKERS.split())
    yield not keys["cluster.workers"], names, "without cluster.workers"
    names = "wandb.entity wandb.group wandb.name wandb.mode"
    yield not keys["wandb.project"], names, "without wandb.project"


def _of_built_ins(keys: dict[str, Any]) -> Iterator[tuple[Any, str, str]]:
    get, algorithm = keys.get, keys["algorithm"]
    yield not get("replay.prioritised"), "replay.alpha replay.beta", "without replay.prioritised"
    noise = "noise.kind noise.sigma noise.theta noise.dt noise.scale"
    yield get("noise.probability") == 0, noise, "with noise.probability=0"
    yield get("noise.kind") != "ou", "noise.theta noise.dt", "without noise.kind=ou"
    yield not get("tune_alpha"), "alpha_lr target_entropy", "with tune_alpha=false"
    yield get("policy_noise") == 0, "noise_clip", "with policy_noise=0"
    may_use_atari_model = "centring_steps" in keys  # which convolves frames in any case
    yield get("flatten_images") and not may_use_atari_model, "convolutions", "with flatten_images"
    yield "td_lambda" in keys, "critic_hidden", f"in {algorithm}, which has no critic: use hidden"
    shapes = "hidden critic_hidden convolutions flatten_images share_actor local_critics dueling "
    shapes += "frame_scale normalise_features mixer_width mixer_hidden"
    yield get("model"), shapes, "with a model of your own: give it model_kwargs"
    is_local = algorithm not in ("maddpg", "matd3", "mappo", "qmix") and not get("model")
    yield is_local, "env.state", f"in {algorithm}, which has no central critic or mixer"
    yield get("recurrent") and may_use_atari_model, "frame_scale", "with recurrent"
    # A user's model may have a memory of its own.
    in_sequences = (
        get("recurrent") or get("td_lambda") or ("td_lambda" not in keys and get("model"))
    )
    cause = "without recurrent" + " or td_lambda" * ("td_lambda" in keys)
    yield not in_sequences, "sequence_steps", cause


def _on_the_env(keys: dict[str, Any], team: "Team") -> Iterator[tuple[Any, str, str]]:
    noise = "noise.kind noise.sigma noise.theta noise.dt policy_noise noise_clip"
    is_discrete = not any(action.continuous for action in team.actions)
    yield is_discrete, noise, "with discrete actions"
    yield len(team) == 1, "share_actor env.common_reward", "with one agent"
    yield team.frame_shape is None, "frame_scale normalise_features", "without frames"
    yield not team.images, "flatten_images", "without images"
