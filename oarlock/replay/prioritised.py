"""Schaul et al. 2016, "Prioritized experience replay", the proportional variant."""

from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.backend.compiled import compiled
from oarlock.replay.buffer import ReplayBuffer, Rows
from oarlock.replay.sum_tree import SumTree
from oarlock.state import Names

if TYPE_CHECKING:
    from oarlock.envs import Team

SMALLEST = 1e-6  # added to each |TD error|, so that no row becomes impossible to draw
LARGEST = 1e30  # keeps the sum finite
_EVERYONE = np.zeros((0, 0), bool)


@compiled
def _weights(priorities: np.ndarray, beta: float) -> np.ndarray:
    ratios = (priorities.min() / priorities).astype(np.float32)
    return (ratios ** np.float32(beta)).reshape(-1, 1)


@compiled
def _priorities(td_error: np.ndarray, alive: np.ndarray, alpha: float) -> tuple[np.ndarray, float]:
    """Returns each row's priority, and the largest of them."""
    priorities = np.empty(len(td_error))
    for row in range(len(td_error)):
        total, present = 0.0, 0
        for agent in range(td_error.shape[1]):
            if alive.size == 0 or alive[row, agent]:
                total, present = total + abs(td_error[row, agent]), present + 1
        mean = total / max(present, 1)
        priorities[row] = (LARGEST if mean > LARGEST else mean + SMALLEST) ** alpha
    return priorities, priorities.max()


class PrioritisedReplayBuffer(ReplayBuffer):
    """Samples a row in proportion to its |TD error| to the power ``alpha``.

    A multi-agent row uses the mean over the agents present. New rows get the largest priority of
    the latest batch. With the all-time maximum, one spike would dominate every later batch.
    """

    saved_fields: Names = ("tree", "new_priority", "sampled")
    setting_fields: Names = ("alpha",)

    def __init__(
        self,
        capacity: int,
        alpha: float = 0.6,
        seed: int | np.random.SeedSequence | None = None,
        *,
        team: "Team | None" = None,
        frame_stack: int = 1,
    ) -> None:
        super().__init__(capacity, seed, team=team, frame_stack=frame_stack)
        if not 0 <= alpha <= 1:
            raise ValueError(f"alpha must lie in [0, 1], not {alpha}.")
        self.alpha = float(alpha)
        self.tree = SumTree(self.capacity)
        self.new_priority = 1.0
        self.sampled = np.zeros(0, np.int64)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if not (self.added and self.tree.total):  # `not_saved` left out the rows, or the tree
            self.tree.load_state_dict({"values": np.full(len(self), self.new_priority)})

    def _resize(self, capacity: int) -> None:
        super()._resize(capacity)
        priorities, self.tree = self.tree.values[: len(self)], SumTree(capacity)
        self.tree.load_state_dict({"values": priorities})

    def add(self, *fields: Any, **named: Any) -> np.ndarray:
        indices = super().add(*fields, **named)
        self.tree.set(indices, np.full(len(indices), self.new_priority))
        return indices

    def sample(self, batch_size: int, beta: float = 1.0) -> Rows:
        """Stratified sampling: one row from each of ``batch_size`` equal slices of priority.

        ``weight`` is the importance weight (1 / P(row)) ** beta, divided by its maximum in the
        batch. beta = 1 fully corrects the bias.
        """
        indices, drawn = self.choose(batch_size, beta)
        return self.rows_at(indices) | drawn

    def choose(self, batch_size: int, beta: float = 1.0) -> tuple[np.ndarray, Rows]:
        if not self.added:
            raise ValueError("The replay buffer is empty.")
        self.sampled, priorities = self.tree.draw(self.rng.random(batch_size))
        return self.sampled, {"weight": _weights(priorities, float(beta))}

    def update_priorities(self, td_error: np.ndarray) -> None:
        """Takes the TD errors, [batch] or [batch, agents], of the batch sampled last."""
        td_error = np.asarray(td_error)
        errors = td_error.reshape(len(td_error), -1)
        alive = _EVERYONE
        if "alive" in self.fields:
            alive = self.fields["alive"][self.sampled].astype(bool).reshape(errors.shape)
        priorities, largest = _priorities(errors, alive, self.alpha)
        self.tree.set(self.sampled, priorities)
        self.new_priority = largest
