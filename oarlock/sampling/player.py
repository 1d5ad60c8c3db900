"""A Player owns an agent's hidden state, and resets it when an episode ends."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from oarlock.envs import Observation

Act = Callable[[Observation], np.ndarray]
Notes = dict[str, np.ndarray]


class Actor(Protocol):
    """What playing needs of an Agent."""

    steps: int
    memory_owners: np.ndarray

    def initial_state(self, copies: int) -> np.ndarray | None: ...
    def act(
        self, obs: Observation, state: np.ndarray | None, *, explore: bool
    ) -> tuple[np.ndarray, Notes, np.ndarray | None]: ...
    def end_episodes(self, ended: np.ndarray | None = None) -> None: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Player:
    """An agent, and its hidden state in each env copy. Several players may share an agent."""

    def __init__(self, agent: Actor, explore: bool = False) -> None:
        self.agent, self.explores = agent, explore
        self.hidden_state: np.ndarray | None = None  # [copies, size]; None is the initial state

    def __call__(self, obs: Observation) -> np.ndarray:
        return self.act(obs)[0]

    def act(self, obs: Observation) -> tuple[np.ndarray, Notes]:
        """Action rows, and the agent's notes."""
        state = self.hidden_state
        if state is None:
            state = self.agent.initial_state(len(obs.values))
        action, notes, self.hidden_state = self.agent.act(obs, state, explore=self.explores)
        return action, notes

    def reset(self, ended: np.ndarray | None = None) -> None:
        """Starts an episode in the copies that ``ended``, [copies] bool; None means all."""
        if ended is None:
            self.hidden_state = None
        elif self.hidden_state is not None:  # a new array, since notes may hold the old one
            initial = np.asarray(self.agent.initial_state(len(ended)))
            self.hidden_state = np.where(ended[:, None], initial, self.hidden_state)
        if self.explores:
            self.agent.end_episodes(ended)


class Wrapped:
    """A policy built on ``inner`` ones, exposed so that they can be reset between episodes."""

    def __init__(self, act: Act, *inner: Act) -> None:
        self._act, self.inner = act, list(inner)

    def __call__(self, obs: Observation) -> np.ndarray:
        return self._act(obs)

    def start_episodes(self, ended: np.ndarray | None) -> None:
        for inner in self.inner:
            start_episodes(inner, ended)


def start_episodes(act: Act, ended: np.ndarray | None = None) -> None:
    """Resets each Player behind ``act``. A plain function has nothing to reset."""
    if isinstance(act, Player):
        act.reset(ended)
    elif isinstance(act, Wrapped):
        act.start_episodes(ended)
