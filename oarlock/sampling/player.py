"""Whoever plays an agent owns its memory, and clears it where an episode ends."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from oarlock.envs import Observation

if TYPE_CHECKING:
    from oarlock.agents import Agent

Act = Callable[[Observation], np.ndarray]


class Player:
    """An agent, and its memory in each copy of one batch of envs. Several may share an agent."""

    def __init__(self, agent: "Agent", explore: bool = False) -> None:
        self.agent, self._explore = agent, explore
        self.memory: np.ndarray | None = None  # [copies, size]; None stands for the initial state

    def __call__(self, obs: Observation) -> np.ndarray:
        return self.act(obs)[0]

    def act(self, obs: Observation) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Action rows, and the agent's notes."""
        state = self.agent.initial_state(len(obs.values)) if self.memory is None else self.memory
        action, notes, self.memory = self.agent.act(obs, state, explore=self._explore)
        return action, notes

    def reset(self, ended: np.ndarray | None = None) -> None:
        """Starts an episode in the copies that ``ended``, [copies] bool; None means all."""
        if ended is None:
            self.memory = None
        elif self.memory is not None:  # a new array, since notes may hold the old one
            initial = np.asarray(self.agent.initial_state(len(ended)))
            self.memory = np.where(ended[:, None], initial, self.memory)
        if self._explore:
            self.agent.end_episodes(ended)


class Wrapped:
    """A function that acts by way of others, which must hear of its episodes' ends."""

    def __init__(self, act: Act, *inner: Act) -> None:
        self._act, self.inner = act, inner

    def __call__(self, obs: Observation) -> np.ndarray:
        return self._act(obs)


def start_episodes(act: Act, ended: np.ndarray | None = None) -> None:
    """Resets each Player behind ``act``. A plain function has nothing to reset."""
    if isinstance(act, Player):
        act.reset(ended)
    elif isinstance(act, Wrapped):
        for inner in act.inner:
            start_episodes(inner, ended)
