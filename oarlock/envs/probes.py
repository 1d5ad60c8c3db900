"""Probe envs for ``oarlock.testing``. In each, a specific algorithm bug flips the best action.

An agent answers yes or no, by the sign of a continuous action or by a binary choice.
"""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

Outcome = tuple[int, float, bool, bool]  # the next state, the reward, terminated, truncated


def action_space(discrete: bool) -> spaces.Space:
    return spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,))


def agreement(action: Any) -> float:
    """From 0 for no to 1 for yes."""
    return float(action[0] + 1) / 2 if np.ndim(action) else float(action)


class Probe(gymnasium.Env):
    observation_space = spaces.Discrete(2)
    second_start = 0.0  # the chance of starting in state 1

    def __init__(self, discrete: bool = False) -> None:
        self.action_space = action_space(discrete)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.state = int(self.np_random.random() < self.second_start)
        return self.state, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict]:
        self.state, *rest = self.outcome(agreement(action))
        return self.state, *rest, {}  # type: ignore[return-value]

    def outcome(self, yes: float) -> Outcome:
        raise NotImplementedError


class Reward(Probe):
    """Yes pays."""

    def outcome(self, yes: float) -> Outcome:
        return 0, yes, True, False


class Choice(Probe):
    """No pays in state 0, and yes in state 1."""

    second_start = 0.5

    def outcome(self, yes: float) -> Outcome:
        return 0, yes if self.state else 1 - yes, True, False


class Patience(Probe):
    """No pays 1 now. Yes pays 2 a step later, which is better if gamma is over a half."""

    def outcome(self, yes: float) -> Outcome:
        if self.state:
            return 0, 2, True, False
        return (1, 0, False, False) if self.np_random.random() < yes else (0, 1, True, False)


class TimeLimit(Probe):
    """Both answers lead to state 1, which is worth 2. No pays 1 and terminates; yes is truncated.

    With gamma 0.8, yes is better only if the algorithm bootstraps on truncation, does not on
    termination, and bootstraps from the final observation and not from the next episode's first.
    """

    second_start = 0.1

    def outcome(self, yes: float) -> Outcome:
        if self.state:
            return 1, 2, True, False
        return (1, 0, False, True) if self.np_random.random() < yes else (1, 1, True, False)


class Rivals(ParallelEnv):
    """Yes pays an agent 1 and costs the other 3. An agent that mixes up the rewards learns no."""

    metadata: ClassVar = {"name": "rivals"}

    def __init__(self, discrete: bool = False) -> None:
        self.possible_agents, self._actions = ["left", "right"], action_space(discrete)

    def observation_space(self, agent: str) -> spaces.Space:
        return Probe.observation_space

    def action_space(self, agent: str) -> spaces.Space:
        return self._actions

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict, ...]:
        left, right = (agreement(actions[agent]) for agent in self.agents)
        rewards, self.agents = {"left": left - 3 * right, "right": right - 3 * left}, []
        each = [dict.fromkeys(rewards, value) for value in (0, True, False)]
        return each[0], rewards, each[1], each[2], {agent: {} for agent in rewards}
