"""The base of every learner."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from oarlock.agents.base import Agent
from oarlock.algorithms import Losses
from oarlock.envs import EnvBatch
from oarlock.errors import InputError
from oarlock.sampling.experience import Experience
from oarlock.state import Names, Stateful


class LoggedSteps(Protocol):
    """A run's ``data``."""

    def sample(
        self, count: int, rng: np.random.Generator, next_actions: bool = False
    ) -> dict[str, np.ndarray]:
        """A batch, with the fields that a replay gives."""

    def add_late_rewards(self, gamma: float) -> None:
        """Moves what an absent agent was paid to its last action."""


class Learner(Stateful, ABC):
    """Gets ``rollout_steps`` steps of every env copy at a time, and counts its ``updates``."""

    saved_fields: Names = ("updates",)
    not_saved: Names = ("agent", "rollout_steps", "_updates", "_has_counted", "_worker")
    takes_any_length = False  # whether a cluster may lengthen its rollouts

    def __init__(self, agent: Agent, rollout_steps: int = 1) -> None:
        self.agent = agent
        self.rollout_steps = rollout_steps
        self._updates, self._has_counted = 0, False
        self._worker: int | None = None  # whose rollout came last, where they come one by one

    @property
    def updates(self) -> int:
        return self._updates

    @updates.setter
    def updates(self, count: int) -> None:
        self._updates, self._has_counted = count, True

    @abstractmethod
    def update(self, rollout: Sequence[Experience]) -> list[dict[str, float]]:
        """Learns what it can, and returns the metrics of each update that it made.

        Each dict counts as one update, unless this call assigns ``updates`` itself.
        """

    def update_and_count(self, rollout: Sequence[Experience]) -> list[dict[str, float]]:
        """``update``, as the trainer calls it."""
        self._has_counted = False
        metrics = list(self.update(rollout))
        if not self._has_counted:
            self._updates += len(metrics)
        return metrics

    def attach(self, envs: EnvBatch, data: LoggedSteps | None) -> None:
        """Is given the run's envs and its data, before the first update."""
        if data is not None:
            raise InputError(f"{type(self).__name__} cannot learn from data: it has no attach().")

    def regroup(self) -> None:
        """Hears that the next rollout's copies are not the last one's: a worker left or came."""

    def follow(self, worker: int, goes_on: bool) -> None:
        """Hears that the next rollout is one worker's, and whether it goes on from that one's last.

        A learner that keeps steps between rollouts may override this, to keep them for each worker.
        """
        if worker != self._worker or not goes_on:
            self.regroup()
        self._worker = worker

    def to_log(self, result: Mapping[str, Any]) -> dict[str, float]:
        """An update's metrics as numbers. One that is not finite stops the run."""
        numbers = {}
        for name, value in result.items():
            if value is not None and name != "td_error":
                numbers[name] = value = value if type(value) is float else _number(name, value)
                if not math.isfinite(value):
                    raise FloatingPointError(
                        f"The {name.replace('_', ' ')} became {value} at update {self.updates}. "
                        "Try a lower learning rate, or smaller rewards."
                    )
        return numbers


def metrics_of(result: object) -> Mapping[str, Any]:
    """What an agent's ``learn`` gave, by name."""
    if isinstance(result, Losses):
        return result.metrics
    if not isinstance(result, dict | Mapping):
        raise TypeError(f"learn() must return a dict of metrics, not {result!r:.80}.")
    return result


def _number(name: str, value: Any) -> float:
    array = value if type(value) is np.ndarray else np.asarray(value)
    if array.size != 1:
        raise ValueError(f"The metric {name!r} must be one number, not shaped {list(array.shape)}.")
    return float(array.item())
