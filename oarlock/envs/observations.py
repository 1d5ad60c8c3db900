"""Flattens one agent's observation, however nested, into consecutive float columns."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from oarlock.envs.values import as_bytes, as_numbers
from oarlock.errors import InputError

MASK_KEY = "action_mask"
SMALLEST_FRAME = 10

_READABLE = (spaces.Box, spaces.MultiBinary, spaces.Discrete, spaces.MultiDiscrete)

Keys = tuple[Any, ...]


class Field:
    """One Box, MultiBinary, Discrete or MultiDiscrete inside an observation."""

    def __init__(self, keys: Keys, space: spaces.Space, first_column: int) -> None:
        self.keys, self.space = keys, space
        self.name = _name(keys)
        self.shape = space.shape or ()
        self._squeezed = tuple(side for side in self.shape if side != 1)
        self.counts: np.ndarray | None = None  # the width of each one-hot group
        size = math.prod(self.shape)
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            self.counts = np.ravel(counts).astype(np.int64)
            self.starts = np.ravel(space.start).astype(np.int64)
            self.groups = first_column + np.cumsum(self.counts) - self.counts
            size = int(self.counts.sum())
        self.columns = slice(first_column, first_column + size)
        # For a Discrete, the value that each one-hot column stands for.
        is_one = isinstance(space, spaces.Discrete)
        self._range = range(self.starts[0], self.starts[0] + size) if is_one else range(0)

    def write(self, obs: Any, row: np.ndarray) -> None:
        """Copies this field of ``obs`` into its columns of ``row``, which are zero."""
        if self.keys:
            obs = self._within(obs)
        if self._range and isinstance(obs, (int, np.integer)) and int(obs) in self._range:
            row[self.columns.start + int(obs) - self._range.start] = 1
            return
        value = as_numbers(obs)
        if value is None:
            raise InputError(f"{self.name} must be numbers of shape {self.shape}, not {obs!r:.80}")
        # Axes of length 1 do not affect the flat order, so ignore them.
        if value.shape != self.shape and value.squeeze().shape != self._squeezed:
            raise InputError(f"{self.name} has shape {value.shape}, not {self.shape}")
        if self.counts is None:
            if row.itemsize == 1:
                value = as_bytes(value, self.name, self)
            row[self.columns] = value.ravel()
            return
        index = value.ravel() - self.starts
        if not ((index >= 0) & (index < self.counts) & (index == np.floor(index))).all():
            raise InputError(f"{self.name} is {value}, which is not in {self.space}")
        row[self.groups + index.astype(np.int64)] = 1

    def rows(self, stack: Any, dtype: np.dtype, only: Any = True) -> np.ndarray:
        """This field's columns for a stack of observations. Rows outside ``only`` may hold junk."""
        given = as_numbers(self._within(stack))
        if given is None or not given.ndim or given[0].squeeze().shape != self._squeezed:
            found = "something else" if given is None else f"shape {given.shape}"
            raise InputError(f"{self.name} must be a stack of shape {self.shape}, not {found}")
        given = given.reshape(len(given), -1)
        if only is not True:
            given = np.where(only[:, None], given, given[only][:1])
        if self.counts is None:
            return as_bytes(given, self.name, self) if dtype.itemsize == 1 else given
        index = given - self.starts
        fits = ((index >= 0) & (index < self.counts) & (index == np.floor(index))).all(axis=1)
        if not fits.all():
            raise InputError(f"{self.name} is {given[~fits][0]}, which is not in {self.space}")
        rows = np.zeros((len(given), self.counts.sum()), dtype)
        np.put_along_axis(rows, self.groups - self.columns.start + index.astype(np.int64), 1, 1)
        return rows

    def _within(self, obs: Any) -> Any:
        try:
            for key in self.keys:
                obs = obs[key]
        except (LookupError, TypeError):
            raise InputError(f"{self.name} is missing") from None
        return obs


class ObservationLayout:
    """The fields of one agent's observation, in the order of its space."""

    def __init__(self, space: spaces.Space, first_column: int, maskable: bool) -> None:
        self.has_mask = maskable and isinstance(space, spaces.Dict) and MASK_KEY in space.spaces
        self.fields: list[Field] = []
        column = first_column
        for keys, leaf in leaves(space):
            if not isinstance(leaf, _READABLE):
                raise InputError(
                    f"the space of {_name(keys)}, {leaf!s:.80}, is not supported. Use Box, "
                    "Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them; pad what "
                    "varies in size. To leave a part out, put gymnasium.wrappers:FilterObservation "
                    "in env.wrappers"
                )
            if not (self.has_mask and keys[0] == MASK_KEY):
                self.fields.append(Field(keys, leaf, column))
                column = self.fields[-1].columns.stop
        self.size = column - first_column
        if self.size == 0:
            raise InputError(f"the observation space {space} holds no values. Give it a Box")
        is_one_array = len(self.fields) == 1 and self.fields[0].counts is None
        self.shape = self.fields[0].shape if is_one_array else (self.size,)

    def find_mask(self, obs: Any, info: Any) -> Any:
        """The action mask as the env gave it, in the observation or else in the info; or None."""
        if self.has_mask and isinstance(obs, Mapping) and MASK_KEY in obs:
            return obs[MASK_KEY]
        mask = mask_in(info)
        if mask is None and self.has_mask:
            raise InputError(f"{_name((MASK_KEY,))} is missing")
        return mask


def _name(keys: Keys) -> str:
    return "observation" + "".join(f"[{key!r}]" for key in keys)


def mask_in(info: Any) -> Any:
    if not isinstance(info, (dict, Mapping)):
        return None
    return info[MASK_KEY] if MASK_KEY in info else info.get("action_masks")


def is_image(space: spaces.Space) -> bool:
    """Whether a Box has two axes long enough to convolve. A float image must be 3-D."""
    if not isinstance(space, spaces.Box):
        return False
    axes = (2, 3) if space.dtype == np.uint8 else (3,) if space.low.dtype.kind == "f" else ()
    return len(space.shape) in axes and sorted(space.shape)[-2] >= SMALLEST_FRAME


def leaves(space: spaces.Space, keys: Keys = ()) -> Iterator[tuple[Keys, spaces.Space]]:
    """The spaces inside Dicts and Tuples, in order, each with the keys that lead to it."""
    match space:
        case spaces.Dict():
            for key, part in space.spaces.items():
                yield from leaves(part, (*keys, key))
        case spaces.Tuple():
            for index, part in enumerate(space.spaces):
                yield from leaves(part, (*keys, index))
        case _:
            yield keys, space
