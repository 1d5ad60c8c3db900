"""The spaces of a run that has no env. They come from the config, or else from the data."""

from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces

from oarlock.config import Config
from oarlock.data.log import Log, listed
from oarlock.data.names import NEEDED
from oarlock.envs import EnvBatch
from oarlock.envs.codec import Codec
from oarlock.envs.gymnasium_batch import AGENT
from oarlock.envs.observations import is_image
from oarlock.envs.shaping import ShapedBatch
from oarlock.errors import InputError

FEW_CHOICES = 20  # whole numbers that span more than this are amounts, unless the algorithm says
MOST_CHOICES = 10_000


class NoEnv(EnvBatch):
    """Has spaces, and cannot be played."""

    copies, is_batched = 1, False

    def __init__(self, codec: Codec) -> None:
        self.codec, self.team = codec, codec.team

    def reset(self, seed: int) -> NoReturn:
        raise InputError("This run has no env to play in. Name one as env.id.")

    def step(self, action: np.ndarray) -> NoReturn:
        self.reset(0)


def stand_in_for_env(log: Log, config: Config) -> EnvBatch:
    keys, env = config.data, config.env
    is_told = (keys.choices, keys.action_low, keys.action_high) != (None, None, None)
    envs = NoEnv(log.codec if log.codec and not is_told else _codec(log, config))
    is_shaped = env.frame_stack > 1 or env.common_reward
    return ShapedBatch(envs, env.frame_stack, env.common_reward) if is_shaped else envs


def _codec(log: Log, config: Config) -> Codec:
    """Rewards in several columns are a team's."""
    seen, rewards = log.fields["observations"].values, log.fields.get("rewards")
    agents = len(rewards.names) if rewards else 1
    names = [f"agent_{index}" for index in range(agents)] if agents > 1 else [AGENT]
    owners = [_owners(log, field) for field in NEEDED]
    if rewards and rewards.parts and all(owners):
        names = ["_".join(part) for part in rewards.parts]
        widths, counts = (np.bincount(each, minlength=agents) for each in owners)
    else:
        (width, rest), (count, more) = (divmod(len(log.fields[x].names), agents) for x in NEEDED)
        if rewards and (rest or more):
            raise InputError(
                f"{log.name} has {agents} columns of rewards ({listed(rewards.names)}), but its "
                f"observations and actions cannot be shared evenly among {agents} agents. Name the "
                "one reward as data.rewards, or the team's env as env.id."
            )
        widths, counts = np.full(agents, width), np.full(agents, count)

    def observed(width: int) -> spaces.Space:
        shape = log.obs_shape if log.obs_shape and agents == 1 else (int(width),)
        if seen.dtype == np.uint8 and is_image(frames := spaces.Box(0, 255, shape, np.uint8)):
            return frames
        return spaces.Box(-np.inf, np.inf, shape, np.float32)

    ranges = (np.split(x, counts.cumsum()[:-1]) for x in _action_ranges(log, config))
    pairs = [(observed(x), _action_space(*own)) for x, *own in zip(widths, *ranges, strict=True)]
    return Codec(dict(zip(names, pairs, strict=True)), by_name=agents > 1)


def _owners(log: Log, field: str) -> list[int]:
    """Each column's agent, if the columns are named after those of the rewards, in their order."""
    agents = log.fields["rewards"].parts or () if "rewards" in log.fields else ()
    owners = [
        next((index for index, name in enumerate(agents) if part[: len(name)] == name), -1)
        for part in log.fields[field].parts or ()
    ]
    is_named = len(agents) > 1 and not any(name[0].isdigit() for name in agents if name)
    return owners if is_named and [*dict.fromkeys(owners)] == [*range(len(agents))] else []


def _action_ranges(log: Log, config: Config) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each column of actions: its least, its most, and whether it is a choice."""
    keys, (values, names, _) = config.data, log.fields["actions"]

    def told(key: str, given: Any) -> np.ndarray:
        if np.size(given) not in (1, len(names)):
            raise InputError(f"data.{key} needs one number, or one for each of {listed(names)}.")
        return np.broadcast_to(np.array(given, float), len(names))

    masks = log.fields.get("action_masks")
    choices = len(keys.action_names) if keys.action_names and keys.choices is None else keys.choices
    if choices is None and masks and len(names) == 1 and values.max() < len(masks.names):
        low, high, is_choice = np.zeros(1), np.full(1, len(masks.names) - 1.0), True
    elif choices is not None:
        low, high, is_choice = told("choices", 0), told("choices", choices) - 1, True
    else:
        finite = np.isfinite(values)  # the others are refused later, with their rows
        low = np.min(values, axis=0, where=finite, initial=np.max(values, where=finite, initial=0))
        high = np.max(values, axis=0, where=finite, initial=low.min())
        low, high = low.astype(float), high.astype(float)
        is_whole = bool(
            (values == np.rint(values.astype(np.float32, copy=False))).all(where=finite)
        )
        is_choice = is_whole and (high - low).max() < FEW_CHOICES
        is_choice = is_choice if config.action_kind is None else config.action_kind == "discrete"
        is_choice = is_choice and is_whole and (keys.action_low, keys.action_high) == (None, None)
        low = low if keys.action_low is None else told("action_low", keys.action_low)
        high = high if keys.action_high is None else told("action_high", keys.action_high)
    if (high < low).any() or (is_choice and (high - low).max() >= MOST_CHOICES):
        raise InputError(
            f"The actions of {log.name} would range from {low.tolist()} to {high.tolist()}. A "
            f"range must rise, and may hold {MOST_CHOICES:,} choices."
        )
    return low, high, np.full(len(names), is_choice)


def _action_space(low: np.ndarray, high: np.ndarray, is_choice: np.ndarray) -> spaces.Space:
    if not is_choice.all():
        return spaces.Box(low.astype(np.float32), high.astype(np.float32))
    first, counts = low.astype(np.int64), (high - low + 1).astype(np.int64)
    if len(counts) == 1:
        return spaces.Discrete(counts[0], start=first[0])
    return spaces.MultiDiscrete(counts, start=first)
