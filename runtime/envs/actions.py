"""Turns one agent's columns of an action row into members of its action space."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from gymnasium import spaces

from oarlock.envs.team import ActionShape
from oarlock.errors import InputError

# Envs write "no limit" as the dtype's largest value, too. Below this, float64 holds every integer.
_LARGEST_BOUND = 1e15


class BoxActions:
    """Stretches [-1, 1] over each dimension's own bounds. An integer Box is rounded."""

    def __init__(self, space: spaces.Box) -> None:
        self.space = space
        # [1, size]: NumPy is quicker on a single row when it has nothing to broadcast.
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

    def decode(self, columns: np.ndarray) -> np.ndarray:
        """[rows, size] to [rows, *space.shape]."""
        values = columns.astype(np.float64) * self.half_width + self.centre
        if self.rounded:
            values = np.rint(values)
        # The bounds are exact in the space's dtype, so the cast cannot round past them.
        values = np.fmin(np.fmax(values, self.low), self.high).astype(self.space.dtype)
        return values.reshape(len(values), *self.space.shape)


class DiscreteActions:
    """Takes the highest score of each group."""

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete) -> None:
        self.space = space
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        self.shape = ActionShape.discrete(*counts)
        self.starts = np.ravel(space.start).astype(np.int64)
        self.groups = [
            slice(end - n, end) for n, end in zip(counts, accumulate(counts), strict=True)
        ]

    def decode(self, columns: np.ndarray) -> np.ndarray:
        """[rows, size] to [rows, *space.shape]."""
        chosen = np.empty((len(columns), len(self.groups)), np.int64)
        for index, group in enumerate(self.groups):
            chosen[:, index] = columns[:, group].argmax(axis=1)
        chosen = (chosen + self.starts).astype(self.space.dtype, copy=False)
        return chosen.reshape(len(chosen), *(self.space.shape or ()))

    def allowed(self, mask: Any, must_act: bool) -> np.ndarray:
        """The mask as [size] bool. A group that allows nothing is opened, unless it must act."""
        flat = _flatten(mask)
        if flat.size != self.shape.size or flat.dtype.kind not in "fiub":
            raise InputError(
                f"action_mask must hold {self.shape.size} flags for {self.space}, not {mask!r:.80}"
            )
        allowed = flat == 1
        if not (allowed | (flat == 0)).all():
            raise InputError(f"action_mask must hold only 0 and 1, not {mask!r:.80}")
        for group in self.groups:
            if not allowed[group].any():
                if must_act:
                    raise InputError(
                        "action_mask allows no action. Leave one open, such as a no-op"
                    )
                allowed[group] = True
        return allowed


def actions_for(space: spaces.Space) -> BoxActions | DiscreteActions:
    if isinstance(space, spaces.Box):
        return BoxActions(space)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return DiscreteActions(space)
    instead = "a bounded Box, Discrete or MultiDiscrete, and convert it inside the env"
    if isinstance(space, spaces.MultiBinary):
        instead = "a MultiDiscrete with 2 choices in each place"
    raise InputError(f"the action space {space} is not supported. Use {instead}")


def _flatten(mask: Any) -> np.ndarray:
    if isinstance(mask, Sequence) and not isinstance(mask, str) and len(mask):
        return np.concatenate([_flatten(part) for part in mask])
    return np.ravel(mask)
