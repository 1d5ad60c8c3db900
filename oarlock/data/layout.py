"""Between a log's columns, which are in the env's own units, and the rows that networks see."""

import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from oarlock.envs.actions import BoxActions, CompositeActions
from oarlock.envs.codec import Codec
from oarlock.envs.inverse import ROUNDING
from oarlock.envs.observations import MASK_KEY, Keys, leaves

#: An agent, the keys to a space of its that has no others inside, and that one's first column.
_Part = tuple[int, Keys, Any, int]


class Layout:
    """A log has a column for each number of each agent's space. A choice is one column."""

    def __init__(self, size: int, dtype: Any, parts: Iterable[_Part], scale: bool) -> None:
        self.size, self.dtype = size, dtype
        self.owners: list[int] = []  # each column's agent
        self.keys: list[Keys] = []
        self.names: list[str] = []
        columns = []
        for agent, keys, space, first in parts:
            count, name = math.prod(space.shape), ".".join(map(str, keys))
            self.keys.append(keys)
            self.owners += [agent] * count
            self.names += [f"{name}.{i}".lstrip(".") for i in range(count)] if count > 1 else [name]
            low, high, choices = (np.broadcast_to(x, count) for x in _range_of(space, scale))
            widths = np.maximum(choices, 1)
            is_whole = np.full(count, scale and space.dtype.kind != "f") | (choices > 0)
            columns.append([first + widths.cumsum() - widths, low, high, choices, is_whole])
        places, self.low, self.high, self.choices, self.is_whole = (
            np.concatenate(each) for each in zip(*columns, strict=True)
        )
        self._places = places.astype(np.intp)
        self._chosen, self._plain = np.flatnonzero(self.choices), np.flatnonzero(self.choices == 0)
        low, high = self.low[self._plain], self.high[self._plain]
        self._centre: Any = (high + low) / 2 if scale else 0.0
        self._half: Any = (high - low) / 2 if scale else 1.0
        self._is_same = not scale and not len(self._chosen)

    @classmethod
    def of_observations(cls, codec: Codec) -> Self:
        parts = [
            (agent, (name,) * codec.by_name + field.keys, field.space, field.columns.start)
            for agent, name in enumerate(codec.team.names)
            for field in codec._layouts[agent].fields
        ]
        return cls(codec.team.obs_size, codec.team.obs_dtype, parts, scale=False)

    @classmethod
    def of_actions(cls, codec: Codec) -> Self:
        team, parts = codec.team, []
        for agent, actions in enumerate(codec._actions):
            name, first = (team.names[agent],) * codec.by_name, team.action_slices[agent].start
            is_nested = isinstance(actions, CompositeActions)
            for keys, part, columns in actions.parts if is_nested else [((), actions, slice(0, 0))]:
                parts.append((agent, name + keys, part.space, first + columns.start))
        return cls(team.action_size, np.float32, parts, scale=True)

    def outside(self, values: np.ndarray) -> np.ndarray:
        """[rows, columns] bool: where a value is not in its space."""
        if self._is_same:
            return np.zeros(values.shape, bool)
        with np.errstate(invalid="ignore"):  # an observation's bounds are infinite
            largest = np.maximum(-self.low, self.high).astype(np.float32)
            slack = (self.high - self.low) * ROUNDING + np.spacing(largest)
            beyond = (values < self.low - slack) | (values > self.high + slack)
        return beyond | (self.is_whole & (values != np.rint(values.astype(np.float32))))

    def space_of(self, column: int) -> str:
        kind = "whole numbers" if self.is_whole[column] else "numbers"
        return f"{kind} from {self.low[column]:g} to {self.high[column]:g}"

    def rows(self, values: np.ndarray) -> np.ndarray:
        """A log's values as rows: actions in [-1, 1], and choices one-hot."""
        if self._is_same:
            return values.astype(self.dtype, copy=False)
        rows = np.zeros((len(values), self.size), self.dtype)
        if len(self._plain):
            scaled = (values[:, self._plain] - self._centre) / np.where(self._half, self._half, 1)
            rows[:, self._places[self._plain]] = scaled
        if len(self._chosen):
            index = (values[:, self._chosen] - self.low[self._chosen]).astype(np.intp)
            np.put_along_axis(rows, index + self._places[self._chosen], 1, axis=1)
        return rows

    def values(self, rows: np.ndarray) -> np.ndarray:
        """Undoes ``rows``. An action is clipped and rounded as it is for the env."""
        if self._is_same:
            return rows
        values = np.empty((len(rows), len(self.names)))
        values[:, self._plain] = rows[:, self._places[self._plain]] * self._half + self._centre
        for column in self._chosen:
            scores = rows[:, self._places[column] :][:, : self.choices[column]]
            values[:, column] = scores.argmax(axis=1) + self.low[column]
        return self.nearest(values)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The nearest values that are in the space."""
        values = np.where(self.is_whole, np.rint(values), values)
        return values.clip(self.low, self.high).astype(np.float32)


def mask_parts(codec: Codec) -> list[Keys]:
    """The keys that lead to the action masks in a lone agent's observation."""
    space = codec.spaces[codec.keys[0]][0]
    return [keys for keys, _ in leaves(space) if codec._layouts[0].has_mask and keys[0] == MASK_KEY]


def _range_of(space: Any, is_action: bool) -> tuple[Any, Any, Any]:
    """Each number's least, its most, and its count of choices, which is 0 if it is no choice."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        first, counts = np.ravel(space.start).astype(float), counts.astype(np.int64)
        return first, first + counts - 1, counts
    if not is_action:
        return -np.inf, np.inf, 0
    if isinstance(space, spaces.MultiBinary):
        return 0.0, 1.0, 2
    box = BoxActions(space)
    return box.low[0], box.high[0], 0
