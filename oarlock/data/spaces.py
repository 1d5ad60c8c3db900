"""The spaces of a run that has no env. They come from the config, or else from the data."""

from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces

from oarlock.config import Config
from oarlock.data.log import Log, listed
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
    """Rewards in several columns are a team's, whose agents share the other columns evenly."""
    seen, actions = (log.fields[field].values for field in ("observations", "actions"))
    rewards = log.fields["rewards"].names if "rewards" in log.fields else [""]
    agents = len(rewards)
    if seen.shape[1] % agents or actions.shape[1] % agents:
        raise InputError(
            f"{log.name} has {agents} columns of rewards ({listed(rewards)}), but its observations "
            f"and actions cannot be shared among {agents} agents. Name the one reward as "
            "data.rewards, or the team's env as env.id."
        )
    shape = log.obs_shape if log.obs_shape and agents == 1 else (seen.shape[1] // agents,)
    observed: spaces.Space = spaces.Box(0, 255, shape, np.uint8)
    if seen.dtype != np.uint8 or not is_image(observed):
        observed = spaces.Box(-np.inf, np.inf, shape, np.float32)
    each = zip(*(np.split(x, agents) for x in _action_ranges(log, config)), strict=True)
    pairs = [(observed, _action_space(*own)) for own in each]
    names = [f"agent_{index}" for index in range(agents)] if agents > 1 else [AGENT]
    return Codec(dict(zip(names, pairs, strict=True)), by_name=agents > 1)


def _action_ranges(log: Log, config: Config) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each column of actions: its least, its most, and whether it is a choice."""
    keys, (values, names, _) = config.data, log.fields["actions"]

    def told(key: str, given: Any) -> np.ndarray:
        if np.size(given) not in (1, len(names)):
            raise InputError(f"data.{key} needs one number, or one for each of {listed(names)}.")
        return np.broadcast_to(np.array(given, float), len(names))

    if keys.choices is not None:
        low, high, is_choice = told("choices", 0), told("choices", keys.choices) - 1, True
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
