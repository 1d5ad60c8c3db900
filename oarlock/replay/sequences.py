"""A replay buffer of step sequences, for recurrent networks and multi-step returns."""

from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.replay.buffer import ReplayBuffer, Rows
from oarlock.replay.prioritised import PrioritisedReplayBuffer
from oarlock.state import Names

if TYPE_CHECKING:
    from oarlock.envs import Team

# Per row: (row number, env copies added with it, position in its sequence). A copy's next step is
# `copies` rows later. The row numbers reveal gaps where saved rows were lost.
_PLACE = "sequence.place"
_NUMBERS = 2**24  # row numbers wrap here, to stay exact as float32


class SequenceReplayBuffer(ReplayBuffer):
    """Cuts each episode of each copy, from its start, into sequences of up to ``length`` steps.

    Sequences are sampled uniformly, so steps are too. If no episode is longer than ``length``, the
    sequences are whole episodes.
    """

    saved_fields: Names = ("places",)
    setting_fields: Names = ("length",)

    def __init__(
        self,
        capacity: int,
        length: int,
        seed: int | np.random.SeedSequence | None = None,
        *,
        team: "Team | None" = None,
        frame_stack: int = 1,
    ) -> None:
        super().__init__(capacity, seed=seed, team=team, frame_stack=frame_stack)
        if length < 1:
            raise ValueError(f"A sequence's length must be at least 1, not {length}.")
        self.length = int(length)
        self.places = np.zeros(0, np.int64)  # per copy: its next step's position in the sequence

    def add(self, *fields: Any, ended: Any, **named: Any) -> np.ndarray:  # type: ignore[override]
        """One step of every copy, always in the same order. ``ended`` is ``Step.ended``."""
        ended = np.asarray(ended, bool)
        if ended.shape != np.shape(fields[0] if fields else named["obs"])[:1]:
            raise ValueError(f"ended is shaped {ended.shape}: it needs one value for each copy.")
        copies = len(ended)
        places = self.places if len(self.places) == copies else np.zeros(copies, np.int64)
        named[_PLACE] = self._place(copies, places)
        indices = super().add(*fields, **named)
        self.places = np.where(ended, 0, (places + 1) % self.length)
        return indices

    def _add_sequence(self, rows: Rows) -> None:
        """A whole sequence of one copy, as fields [steps, ...]."""
        super().add(**rows, **{_PLACE: self._place(1, np.arange(len(rows["obs"])))})

    def _place(self, copies: int, places: np.ndarray) -> np.ndarray:
        place = np.empty((len(places), 3), np.float32)
        place[:, 0] = np.arange(self.added, self.added + len(places)) % _NUMBERS
        place[:, 1], place[:, 2] = copies, places
        return place

    def regroup(self) -> None:
        """Starts new sequences: the next step's env copies do not continue the last step's."""
        self.places = np.zeros(0, np.int64)

    def sample(self, batch_size: int) -> Rows:
        """Each field as [length, batch, ...], and ``valid`` [length, batch].

        Past a sequence's end ``valid`` is false, and its last step is repeated.
        """
        if not self.added:
            raise ValueError("The replay buffer is empty.")
        starts = np.zeros(0, np.int64)  # counted from the first row that was ever added
        while len(starts) < batch_size:  # at least one row in `length` starts a sequence
            drawn = self._draw(batch_size * self.length) + np.int64(self.added - len(self))
            starts = np.append(starts, drawn[~self._follow(drawn, -1)[1]])
        return self._in_order(*self._sequences(starts[:batch_size]))

    def _sequences(self, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Row indices and validity mask, each [length, batch], of the sequences at ``starts``."""
        later, linked = self._follow(starts, np.arange(self.length)[:, None])
        valid = np.logical_and.accumulate(linked)
        return np.maximum.accumulate(np.where(valid, later, starts)) % self.capacity, valid

    def _in_order(self, indices: np.ndarray, valid: np.ndarray) -> Rows:
        rows = self.rows_at(indices.ravel())
        del rows[_PLACE]
        rows = {name: x.reshape(*indices.shape, *x.shape[1:]) for name, x in rows.items()}
        return rows | {"valid": valid}

    def _follow(self, rows: np.ndarray, steps: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows ``steps`` later, and whether each is still stored and in the same sequence."""
        number, copies, place = self._places(rows)
        later = rows + steps * copies
        its_number, its_copies, its_place = self._places(later)
        linked = (later >= self.added - len(self)) & (later < self.added)
        linked &= its_number == (number + steps * copies) % _NUMBERS
        return later, linked & (its_copies == copies) & (its_place == place + steps)

    def _places(self, rows: np.ndarray) -> np.ndarray:
        return np.moveaxis(
            self.fields[_PLACE].take(rows % self.capacity, 0).astype(np.int64), -1, 0
        )

    def _add_again(self, arrays: Rows) -> None:
        self._put_back(self.added, arrays)


class PrioritisedSequenceBuffer(SequenceReplayBuffer, PrioritisedReplayBuffer):
    """Draws a sequence in proportion to the sum of its steps' priorities."""

    not_saved: Names = ("_valid",)

    def __init__(self, capacity: int, length: int, alpha: float = 0.6, **options: Any) -> None:
        super().__init__(capacity, length, **options)
        self.alpha, self._valid = float(alpha), np.zeros(0, bool)

    def sample(self, batch_size: int, beta: float = 1.0) -> Rows:
        if not self.added:
            raise ValueError("The replay buffer is empty.")
        oldest = self.added - len(self)
        drawn = oldest + (self.tree.draw(self.rng.random(batch_size))[0] - oldest) % self.capacity
        earlier, linked = self._follow(drawn, -np.arange(self.length)[:, None])
        starts = np.where(np.logical_and.accumulate(linked), earlier, drawn).min(axis=0)
        indices, valid = self._sequences(starts)
        self.sampled, self._valid = indices[valid], valid.ravel()
        sums = (self.tree.values[indices] * valid).sum(axis=0)
        weight = np.broadcast_to((sums.min() / sums) ** beta, valid.shape)[..., None]
        return self._in_order(indices, valid) | {"weight": weight.astype(np.float32)}

    def update_priorities(self, td_error: np.ndarray) -> None:
        """Takes a TD error, or one for each agent, for every step of the batch sampled last."""
        super().update_priorities(np.reshape(td_error, (self._valid.size, -1))[self._valid])

    def _add_again(self, arrays: Rows) -> None:
        super()._add_again(arrays)
        self.tree.set(np.arange(len(self)), np.full(len(self), self.new_priority))
