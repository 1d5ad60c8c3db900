"""A replay that keeps time, for networks with memory and returns over many steps."""

from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.replay.buffer import ReplayBuffer, Rows

if TYPE_CHECKING:
    from oarlock.envs import Team

# For each row: its own number, how many copies were added with it, and its place in its sequence.
# A copy's next step lies that many rows on; the numbers show where rows were lost from the disk.
_PLACE = "sequence.place"
_NUMBERS = 2**24  # row numbers go round, to stay exact as float32


class SequenceReplayBuffer(ReplayBuffer):
    """Cuts each episode of each copy, from its start, into sequences of up to ``length`` steps.

    Every sequence is as likely to be drawn, and so is every step. With a ``length`` that no episode
    passes, the sequences are whole episodes.
    """

    _declared_state = "places"

    def __init__(
        self,
        capacity: int,
        length: int,
        seed: int | np.random.SeedSequence | None = None,
        *,
        team: "Team | None" = None,
        frame_stack: int = 1,
    ) -> None:
        super().__init__(capacity, seed, team=team, frame_stack=frame_stack)
        if length < 1:
            raise ValueError(f"A sequence's length must be at least 1, not {length}.")
        self.length = int(length)
        self.places = np.zeros(0, np.int64)  # of each copy's next step, in its sequence

    def add(self, *fields: Any, ended: Any, **named: Any) -> np.ndarray:  # type: ignore[override]
        """One step of every copy, always in the same order. ``ended`` is ``Step.ended``."""
        ended = np.asarray(ended, bool)
        if ended.shape != np.shape(fields[0] if fields else named["obs"])[:1]:
            raise ValueError(f"ended is shaped {ended.shape}: it needs one value for each copy.")
        copies = len(ended)
        places = self.places if len(self.places) == copies else np.zeros(copies, np.int64)
        place = np.empty((copies, 3), np.float32)
        place[:, 0] = np.arange(self.added, self.added + copies) % _NUMBERS
        place[:, 1], place[:, 2] = copies, places
        named[_PLACE] = place
        indices = super().add(*fields, **named)
        self.places = np.where(ended, 0, (places + 1) % self.length)
        return indices

    def regroup(self) -> None:
        """Hears that the next step's copies do not go on from the last step's."""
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
        starts = starts[:batch_size]
        later, linked = self._follow(starts, np.arange(self.length)[:, None])
        valid = np.logical_and.accumulate(linked)
        indices = np.maximum.accumulate(np.where(valid, later, starts)) % self.capacity
        rows = self._rows(indices.ravel())
        del rows[_PLACE]
        rows = {name: x.reshape(*indices.shape, *x.shape[1:]) for name, x in rows.items()}
        return rows | {"valid": valid}

    def _follow(self, rows: np.ndarray, steps: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows that many steps on, and whether each is held and of the same sequence."""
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
