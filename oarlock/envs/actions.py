"""Turns one agent's columns of an action row into members of its action space.

Rows are first packed: each one-hot group becomes the index of its highest score.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from gymnasium import spaces

from oarlock.envs.observations import Keys, leaves
from oarlock.envs.team import ActionShape, Team
from oarlock.errors import InputError

# Larger bounds count as unbounded, since some envs write "no limit" as the dtype's maximum. Below
# this, float64 represents every integer exactly.
_LARGEST_BOUND = 1e15


class Packer:
    """From a team's rows [rows, action_size] to [rows, continuous values + groups]."""

    def __init__(self, team: Team) -> None:
        self.slices: list[slice] = []  # each agent's columns in a packed row
        self._runs: list[tuple[slice, slice]] = []  # continuous columns: packed, and unpacked
        self._groups: list[tuple[int, slice]] = []
        self._width = 0
        for shape, own in zip(team.actions, team.action_slices, strict=True):
            first, start = self._width, own.start + shape.continuous
            if shape.continuous:
                self._width += shape.continuous
                self._runs.append((slice(first, self._width), slice(own.start, start)))
            for count in shape.choices:
                self._groups.append((self._width, slice(start, start + count)))
                self._width, start = self._width + 1, start + count
            self.slices.append(slice(first, self._width))
        counts = {count for shape in team.actions for count in shape.choices}
        self._all_alike = not self._runs and len(counts) == 1

    def pack(self, action: np.ndarray) -> np.ndarray:
        """Replaces each one-hot group by its argmax. Always returns a new array."""
        if not self._groups:
            return action.copy()
        if self._all_alike:
            return action.reshape(len(action), self._width, -1).argmax(2)
        packed = np.empty((len(action), self._width), np.float64 if self._runs else np.int64)
        for columns, source in self._runs:
            packed[:, columns] = action[:, source]
        for column, group in self._groups:
            packed[:, column] = action[:, group].argmax(1)
        return packed


class BoxActions:
    """Rescales [-1, 1] to each dimension's bounds. An integer Box is rounded."""

    def __init__(self, space: spaces.Box) -> None:
        self.space = space
        self.low = space.low.astype(np.float64).reshape(1, -1)
        self.high = space.high.astype(np.float64).reshape(1, -1)
        if not space.is_bounded() or (np.abs([self.low, self.high]) > _LARGEST_BOUND).any():
            raise InputError(
                f"the action space {space} is unbounded. Use a Box with finite low and high"
            )
        if self.low.size == 0:
            raise InputError(f"the action space {space} is empty. Use a Box of at least one value")
        self.centre, self.half_width = (self.high + self.low) / 2, (self.high - self.low) / 2
        self.rounded = space.low.dtype.kind != "f"
        self.shape = ActionShape(self.low.size)
        self._shifted = bool(self.centre.any())
        # With no shift, one float32 product rounds the same as via float64, and needs no casts.
        exact = np.float32 if space.dtype == np.float32 and not self._shifted else np.float64
        self._limits = [each.astype(exact) for each in (self.half_width, self.low, self.high)]
        self._tiled = self._limits  # the limits, repeated to the last call's batch size
        self._dtype, self._shape = space.dtype, (-1, *space.shape)

    def decode(self, packed: np.ndarray) -> np.ndarray:
        """[rows, size] to [rows, *space.shape]."""
        half_width, low, high = self._tiled
        if len(low) != len(packed):  # NumPy is twice as fast without broadcasting
            half_width, low, high = self._tiled = [x.repeat(len(packed), 0) for x in self._limits]
        values = packed * half_width
        if self._shifted:
            values += self.centre
        if self.rounded:
            values = np.rint(values)
        values = np.fmin(np.fmax(values, low), high)
        if values.dtype is not self._dtype:
            # The bounds are exact in the space's dtype, so the cast cannot round past them.
            values = values.astype(self._dtype)
        return values if len(self._shape) == 2 else values.reshape(self._shape)

    def each(self, packed: np.ndarray) -> Sequence[Any] | np.ndarray:
        """The action of each row, as an env takes it."""
        stack = self.decode(packed)
        return stack if stack.ndim > 1 else [np.array(value) for value in stack]


class DiscreteActions:
    """One one-hot group per discrete value. A MultiBinary bit is a group of two: off and on."""

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary) -> None:
        self.space = space
        if isinstance(space, spaces.MultiBinary):
            sizes, starts = np.full(space.shape, 2), np.zeros(space.shape)
        else:
            sizes = np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            starts = np.asarray(space.start)
        counts = sizes.ravel().tolist()
        if not counts:
            raise InputError(f"the action space {space} is empty. Give it at least one choice")
        self.shape = ActionShape.discrete(*counts)
        self.starts = starts.ravel().astype(np.int64)
        self.groups = [
            slice(end - n, end) for n, end in zip(counts, accumulate(counts), strict=True)
        ]
        self._firsts = np.array([group.start for group in self.groups])
        self._is_int = space.shape == () and space.dtype == np.int64
        self._is_index = self._is_int and not self.starts[0]

    def decode(self, packed: np.ndarray) -> np.ndarray:
        """[rows, groups] to [rows, *space.shape]."""
        chosen = (packed.astype(np.int64) + self.starts).astype(self.space.dtype, copy=False)
        return chosen.reshape(len(chosen), *(self.space.shape or ()))

    def each(self, packed: np.ndarray) -> Sequence[Any] | np.ndarray:
        """Each row's action. A Python int where possible, since an env cannot mutate that."""
        if self._is_index and packed.dtype.kind != "f":
            return packed.ravel().tolist()
        stack = self.decode(packed)
        return stack.tolist() if self._is_int else stack

    def allowed(self, mask: Any, must_act: bool) -> np.ndarray:
        """The mask as [size] bool. A fully masked group raises if ``must_act``, or is unmasked."""
        flat = _flatten(mask)
        if flat.size != self.shape.size or flat.dtype.kind not in "fiub":
            raise InputError(
                f"action_mask must hold {self.shape.size} flags for {self.space}, not {mask!r:.80}"
            )
        allowed = flat == 1
        if np.count_nonzero(allowed) != np.count_nonzero(flat):
            raise InputError(f"action_mask must hold only 0 and 1, not {mask!r:.80}")
        is_open = np.logical_or.reduceat(allowed, self._firsts)
        if np.count_nonzero(is_open) < len(is_open):
            if must_act:
                raise InputError("action_mask allows no action. Leave one open, such as a no-op")
            allowed |= ~is_open.repeat(self.shape.choices)
        return allowed


class CompositeActions:
    """A Dict or Tuple: the columns of all its Boxes, and then those of its discrete parts."""

    def __init__(self, space: spaces.Dict | spaces.Tuple) -> None:
        self.space = space
        found = [(keys, _leaf_actions(leaf)) for keys, leaf in leaves(space)]
        if not found:
            raise InputError(f"the action space {space} is empty. Give it at least one part")
        choices = [count for _, part in found for count in part.shape.choices]
        self.shape = ActionShape(sum(part.shape.size for _, part in found), tuple(choices))
        columns: dict[Keys, slice] = {}
        self._packed: dict[Keys, slice] = {}
        column = packed = 0
        for keys, part in sorted(found, key=lambda pair: isinstance(pair[1], DiscreteActions)):
            width = len(part.shape.choices) or part.shape.size
            columns[keys] = slice(column, column := column + part.shape.size)
            self._packed[keys] = slice(packed, packed := packed + width)
        # (keys, part, its columns within the agent's action), in the space's order.
        self.parts = [(keys, part, columns[keys]) for keys, part in found]

    def decode(self, packed: np.ndarray) -> Any:
        """Nested as the space is, with each part [rows, *its shape]."""
        parts = (part.decode(packed[:, self._packed[keys]]) for keys, part, _ in self.parts)
        return _nested(self.space, parts)

    def each(self, packed: np.ndarray) -> Sequence[Any]:
        parts = [part.each(packed[:, self._packed[keys]]) for keys, part, _ in self.parts]
        return [_nested(self.space, iter(row)) for row in zip(*parts, strict=True)]

    def allowed(self, mask: Any, must_act: bool) -> np.ndarray:
        """``mask`` is nested as the space is, or is its discrete parts' flags in one row."""
        allowed, first = np.ones(self.shape.size, bool), self.shape.continuous
        flat = None if isinstance(mask, Mapping) else _flatten(mask)
        is_flat = flat is not None and flat.dtype != object
        if flat is not None and is_flat and flat.size != self.shape.size - first:
            raise InputError(
                f"action_mask must hold {self.shape.size - first} flags for {self.space}, not "
                f"{mask!r:.80}"
            )
        for keys, part, columns in self.parts:
            if isinstance(part, DiscreteActions):
                own = slice(columns.start - first, columns.stop - first)
                given = flat[own] if flat is not None and is_flat else _inside(mask, keys)
                if given is not None:
                    allowed[columns] = part.allowed(given, must_act)
        return allowed


def actions_for(space: spaces.Space) -> BoxActions | DiscreteActions | CompositeActions:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return CompositeActions(space)
    return _leaf_actions(space)


def bounds_of(space: spaces.Space) -> tuple[float, ...]:
    """The lows and then the highs of each Box in an action space."""
    boxes = (leaf for _, leaf in leaves(space) if isinstance(leaf, spaces.Box))
    return tuple(x for box in boxes for x in np.array([box.low, box.high], "f4").ravel().tolist())


def _leaf_actions(space: spaces.Space) -> BoxActions | DiscreteActions:
    if isinstance(space, spaces.Box):
        return BoxActions(space)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return DiscreteActions(space)
    raise InputError(
        f"the action space {space} is not supported. Use a bounded Box, Discrete, MultiDiscrete "
        "or MultiBinary, or a Dict or Tuple of them"
    )


def _nested(space: spaces.Space, parts: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _nested(inner, parts) for key, inner in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_nested(inner, parts) for inner in space.spaces)
    return next(parts)


def _inside(mask: Any, keys: Keys) -> Any:
    try:
        for key in keys:
            mask = None if mask is None else mask[key]
    except (LookupError, TypeError):
        place = "".join(f"[{key!r}]" for key in keys)
        raise InputError(f"action_mask{place} is missing. None allows every choice") from None
    return mask


def _flatten(mask: Any) -> np.ndarray:
    try:
        return np.asarray(mask).ravel()
    except ValueError:  # ragged: the groups differ in size
        return np.concatenate([_flatten(part) for part in mask])
