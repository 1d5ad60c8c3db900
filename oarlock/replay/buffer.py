"""A ring buffer of transitions, sampled uniformly."""

from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.backend.compiled import compiled
from oarlock.errors import InputError
from oarlock.replay import frames
from oarlock.state import Names, Stateful
from oarlock.state.fields import fields_of

if TYPE_CHECKING:
    from oarlock.envs import Team

Rows = dict[str, np.ndarray]  # field name to [rows, ...]
_OBSERVATIONS = ("obs", "next_obs")
_OF_EVERY_ROW = {"fields", "added", "action", "reward", "terminal", *_OBSERVATIONS}


@compiled
def _round_down(shares: np.ndarray, total: int, indices: np.ndarray) -> None:
    for at in range(len(shares)):
        indices[at] = shares[at] * total


def _require_scaled(action: np.ndarray, team: "Team") -> None:
    if action.shape[1:] != (team.action_size,):  # such as PARL's indices of choices
        return
    outside = ~(np.abs(action) <= 1 + 1e-6) & ~team.choice_columns
    for row, column in np.argwhere(outside)[:1]:
        raise InputError(
            f"action[{row}, {column}] is {action[row, column]:g}, and a replay holds continuous "
            "actions scaled to [-1, 1]. The key data takes a log in the env's own units."
        )


class ReplayBuffer(Stateful):
    """Keeps the last ``capacity`` rows. Field names match the arguments of ``Agent.learn``.

    A field is allocated when it first arrives, and the OS commits the memory only as it fills. An
    optional field that is None or omitted means all ones, and takes no memory until it is given.

    With ``team``, each image frame is stored once, as bytes, however many rows contain it.
    ``frame_stack`` is the number of frames per image. Samples are the same either way.

    A subclass may list an optional field in ``not_saved``; it is then restored as ones. Listing
    ``fields`` makes a resumed run start with an empty buffer.
    """

    saved_fields: Names = ("capacity", "added", "rng")
    not_saved: Names = (
        "_rows_by_field",
        "_largest",
        "_checked",
        "_saves_rows",
        "_team",
        "_stack",
        "_actions_of",
        "_checks_actions",
    )

    def __init__(
        self,
        capacity: int,
        seed: int | np.random.SeedSequence | None = None,
        *,
        team: "Team | None" = None,
        frame_stack: int = 1,
    ) -> None:
        if frame_stack < 1:
            raise ValueError(f"frame_stack must be at least 1, not {frame_stack}.")
        if capacity < 1:
            raise ValueError(f"A replay buffer's capacity must be at least 1, not {capacity}.")
        self.capacity = self._largest = int(capacity)
        self.added = 0
        self._rows_by_field: dict[str, Any] = {}  # `state_dict` saves only those in use
        self.rng = np.random.default_rng(seed)
        self._checked: dict[str, tuple[int, ...]] = {}  # the shapes of the rows added last
        self._saves_rows = self._checks_actions = True
        self._actions_of = team
        self._team, self._stack = team if team and team.images else None, frame_stack

    @property
    def fields(self) -> dict[str, Any]:
        """The storage of each field: an array [capacity, ...], or ``FrameRows``."""
        return self._rows_by_field

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def grow_up_to(self, capacity: int) -> None:
        """Lets the buffer grow up to ``capacity`` before it starts to overwrite rows."""
        self._largest = max(self.capacity, capacity)

    def _resize(self, capacity: int) -> None:
        """Reallocates the storage. Valid only if no row has been overwritten yet."""
        held, table = len(self), frames.FrameTable(capacity // 2)
        for name, old in self._rows_by_field.items():
            shape = (capacity, *old.shape[1:])
            if isinstance(old, frames.FrameRows):
                self.fields[name] = frames.FrameRows(shape, old.dtype, old.cuts, table)
                self.fields[name][:held] = old.first(held)
            else:
                self.fields[name] = np.zeros(shape, old.dtype)
                self.fields[name][:held] = old[:held]
        self.capacity = capacity

    def add(
        self,
        obs: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        next_obs: np.ndarray,
        terminal: np.ndarray,
        **optional: np.ndarray | None,
    ) -> np.ndarray:
        """Stores a batch of transitions, one for each env copy, and returns their indices.

        Given a ``team``, it refuses continuous actions outside [-1, 1], which networks never take.
        """
        rows = {
            "obs": np.asarray(obs),
            "action": np.asarray(action),
            "reward": np.asarray(reward),
            "next_obs": np.asarray(next_obs),
            "terminal": np.asarray(terminal),
        }
        for name, values in optional.items():
            if values is not None:
                rows[name] = np.asarray(values)
        if self._checks_actions and self._actions_of is not None:
            _require_scaled(rows["action"], self._actions_of)
        return self._store(rows)

    def add_played(self, fields: Rows) -> None:
        """``add``, for rows that the agent played. Its actions are as it wants to learn them."""
        self._checks_actions = False
        try:
            self.add(**fields)
        finally:
            self._checks_actions = True

    def append(
        self, obs: Any, action: Any, reward: Any, next_obs: Any, terminal: Any, **optional: Any
    ) -> None:
        """Stores one transition, as PARL's ``ReplayMemory.append`` does."""
        rows = (np.asarray(x)[None] for x in (obs, action, reward, next_obs, terminal))
        self.add(*rows, **{k: np.asarray(x)[None] for k, x in optional.items() if x is not None})

    def sample_batch(self, batch_size: int) -> tuple[np.ndarray, ...]:
        """As PARL's: observations, actions, rewards, next observations and terminal flags."""
        rows = self.sample(batch_size)
        batch = tuple(map(rows.pop, ("obs", "action", "reward", "next_obs", "terminal")))
        if rows:
            raise ValueError(f"sample_batch would drop {', '.join(rows)}. Use sample(), a dict.")
        return batch

    def size(self) -> int:
        """PARL's name for ``len(buffer)``."""
        return len(self)

    def _rows_between(self, first: int, stop: int) -> Rows:
        """Packs rows ``first:stop`` for saving. They count from the first row ever added.

        The rows must not have been overwritten.
        """
        return frames.packed(self._saved_fields(), np.arange(first, stop) % self.capacity)

    def _put_back(self, first: int, arrays: Rows) -> None:
        """Restores ``_rows_between`` chunks, oldest first, after loading a state with no rows."""
        self.added = first
        self._store(frames.unpacked(arrays))

    def _add_again(self, arrays: Rows) -> None:
        """Adds the output of ``_rows_between`` as new rows."""
        self.add_played(frames.unpacked(arrays))

    def _row_bytes(self) -> int:
        arrays = [each for each in self.fields.values() if isinstance(each, np.ndarray)]
        images = frames.bytes_per_step(self._team, self._stack) if self._team else 0
        return images + sum(array[0].nbytes for array in arrays)

    def _saved_fields(self) -> dict[str, Any]:
        unsaved = fields_of(self).not_saved
        return {
            name: storage for name, storage in self._rows_by_field.items() if name not in unsaved
        }

    def state_dict(self) -> dict[str, Any]:
        if fields_of(self).not_saved & _OF_EVERY_ROW:
            return super().state_dict()
        fields = self._saved_fields() if self._saves_rows else {}
        if self._team:
            fields = frames.packed(fields, np.arange(len(self)))
        return super().state_dict() | {"fields": fields}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The saved capacity may differ from ours, if the rows added fit in both."""
        has_rows = not fields_of(self).not_saved & _OF_EVERY_ROW
        saved = state.get("capacity", self.capacity)
        may_grow = self.capacity < self._largest and saved <= self._largest
        if has_rows and may_grow and state["added"] > min(saved, self.capacity):
            self._rows_by_field, self.added = {}, 0
            self._resize(saved)
            self._largest = saved if state["added"] > saved else self._largest
        if has_rows and saved != self.capacity and state["added"] > min(saved, self.capacity):
            raise ValueError(f"The state is of a replay of {saved}, not {self.capacity}.")
        fields = frames.unpacked(state["fields"]) if has_rows else {}
        rest = {name: value for name, value in state.items() if name != "fields"}
        if "capacity" in rest:
            rest["capacity"] = self.capacity
        super().load_state_dict(rest)
        self._rows_by_field, self._checked = {}, {}
        self.added = self.added if has_rows else 0
        self._make_room(fields)
        held = len(self)
        for name, values in fields.items():
            self.fields[name][:held] = values if len(values) == held else values[:held]

    def _store(self, rows: Rows) -> np.ndarray:
        shapes = {name: values.shape for name, values in rows.items()}
        if shapes != self._checked:
            self._check(rows)
            self._make_room(rows)
            self._checked = shapes

        count = shapes["obs"][0]
        if self.added + count > self.capacity and self.capacity < self._largest:
            self._resize(min(2 * (self.added + count), self._largest))
        start = self.added % self.capacity
        if (stop := start + count) <= self.capacity:
            indices = np.arange(start, stop)
            where: Any = slice(start, stop)  # several times as fast as an array of indices
        else:
            where = indices = np.arange(start, stop)[-self.capacity :] % self.capacity
            if count > self.capacity:
                rows = {name: values[-self.capacity :] for name, values in rows.items()}
        for name, storage in self._rows_by_field.items():
            storage[where] = rows.get(name, 1)
        self.added += count
        return indices

    def _make_room(self, rows: Rows) -> None:
        # `obs` and `next_obs` both count toward the table's reach, so it remembers frames for a
        # quarter to a half of the buffer.
        table = frames.FrameTable(self.capacity // 2)
        for name in [name for name in rows if name not in self.fields]:
            dtype = rows[name].dtype if rows[name].dtype in (bool, np.uint8) else np.float32
            shape = (self.capacity, *rows[name].shape[1:])
            if self._team and name in _OBSERVATIONS:
                cuts = frames.cuts_of(self._team, self._stack)
                self.fields[name] = frames.FrameRows(shape, dtype, cuts, table)
            else:
                self.fields[name] = np.zeros(shape, dtype)
                self.fields[name][: len(self)] = 1

    def sample(self, batch_size: int) -> Rows:
        """Rows drawn with replacement, to pass on as ``agent.learn(**rows)``."""
        return self.rows_at(self.choose(batch_size)[0])

    def choose(self, batch_size: int, beta: float = 1.0) -> tuple[np.ndarray, Rows]:
        """The indices of a batch's rows, and any fields that come of drawing them."""
        if not self.added:
            raise ValueError("The replay buffer is empty.")
        return self._draw(batch_size), {}

    def _draw(self, count: int) -> np.ndarray:
        """Uniform random row indices. ``rng.integers`` would take twice as long."""
        held = self.added if self.added < self.capacity else self.capacity
        indices = np.empty(count, np.intp)
        _round_down(self.rng.random(count), held, indices)
        return indices

    def rows_at(self, indices: np.ndarray) -> Rows:
        """Every field of those rows."""
        return {name: storage.take(indices, 0) for name, storage in self._rows_by_field.items()}

    def _check(self, rows: Rows) -> None:
        count = rows["obs"].shape[:1]
        for name, values in rows.items():
            row_shape = self.fields.get(name, values).shape[1:]
            if self._team and name in _OBSERVATIONS:
                row_shape = (self._team.obs_size,)
            if not count or values.shape != count + row_shape:
                raise ValueError(
                    f"{name} is shaped {values.shape}, not {count + row_shape}: every field has "
                    "one row for each transition. To store a single one, use append()."
                )
