"""The base of every learner."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from oarlock.sampling.experience import Experience
from oarlock.state import Stateful

if TYPE_CHECKING:
    from oarlock.agents import Agent


class Learner(Stateful, ABC):
    """Gets ``rollout_steps`` steps of every env copy at a time, and counts its ``updates``."""

    _declared_state = "updates"
    not_saved: ClassVar[Sequence[str]] = ("agent", "rollout_steps")
    takes_any_length = False  # whether a cluster may lengthen its rollouts
    _worker: int | None = None  # whose rollout came last, where they come one by one

    def __init__(self, agent: "Agent", rollout_steps: int = 1) -> None:
        self.agent = agent
        self.rollout_steps = rollout_steps
        self.updates = 0

    @abstractmethod
    def update(self, rollout: Sequence[Experience]) -> list[dict[str, float]]:
        """Learns what it can, and returns the metrics of each update that it made.

        If the learner's own code leaves ``updates`` alone, the trainer counts those.
        """

    def regroup(self) -> None:
        """Hears that the next rollout's copies are not the last one's: a worker left or came."""

    def follow(self, worker: int, goes_on: bool) -> None:
        """Hears that the next rollout is one worker's, and whether it goes on from that one's last.

        A learner that keeps steps between rollouts may override this, to keep them for each worker.
        """
        if worker != self._worker or not goes_on:
            self.regroup()
        self._worker = worker
