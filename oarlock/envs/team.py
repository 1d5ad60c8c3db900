"""Who acts in an env, and where each agent's numbers lie in a joint row."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from oarlock.backend.opaque import Opaque
from oarlock.errors import InputError

FORBIDDEN = -1e9  # the logit of a masked choice; -inf would give NaN in a softmax or an entropy


@dataclass(frozen=True)
class ActionShape(Opaque):
    """One agent's action as networks see it.

    Of its ``size`` columns, the first ``continuous`` hold values in [-1, 1]. The rest are one
    one-hot group for each entry of ``choices``.
    """

    size: int
    choices: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "choices", tuple(self.choices))

    @classmethod
    def discrete(cls, *choices: int) -> "ActionShape":
        return cls(sum(choices), choices)

    @property
    def continuous(self) -> int:
        return self.size - sum(self.choices)


class Image(NamedTuple):
    """A run of one agent's observation columns that is a flattened image."""

    agent: int
    start: int  # among that agent's own columns
    shape: tuple[int, ...]  # as the env gives it: [H, W], [C, H, W] or [H, W, C]
    is_bytes: bool = True  # whole numbers from 0 to 255

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + math.prod(self.shape))


@dataclass(frozen=True)
class Team(Opaque):
    """The agents of an env, in a fixed order. A Gymnasium env is a team of one.

    ``frame_shape`` is set for a single agent that observes uint8 images, and is their shape as the
    env gives them. Its rows stay uint8; all others are float32. ``images`` lists every image of
    every agent.

    ``state_size`` is the width of ``Observation.state``. Its last ``fixed_size`` columns are the
    observations and next actions of fixed agents, which are outside the team and do not learn.

    ``action_bounds`` holds each agent's Box bounds, to which -1 and 1 map. A Codec fills it in. It
    does not affect the rows.

    In a game of turns, ``seats`` names all of the game's agents. Otherwise it is empty.

    ``obs_shapes`` has the shape that each agent's observation had before it was flattened, without
    its mask. One of several parts counts as flat. A Codec fills it in.
    """

    names: tuple[str, ...]
    obs_sizes: tuple[int, ...]
    actions: tuple[ActionShape, ...]
    frame_shape: tuple[int, ...] | None = None
    state_size: int = 0
    images: tuple[Image, ...] = ()
    action_bounds: tuple[tuple[float, ...], ...] = field(default=(), compare=False, repr=False)
    fixed_size: int = 0
    seats: tuple[str, ...] = field(default=(), repr=False)
    obs_shapes: tuple[tuple[int, ...], ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("names", "obs_sizes", "actions", "frame_shape"):  # lists would compare unequal
            if getattr(self, name) is not None:
                object.__setattr__(self, name, tuple(getattr(self, name)))
        frames = () if self.frame_shape is None else (Image(0, 0, self.frame_shape),)
        object.__setattr__(self, "images", frames or tuple(self.images))
        if not len(self.names) == len(self.obs_sizes) == len(self.actions) > 0:
            raise InputError(
                "A Team needs a name, an observation size and an action for each agent."
            )

    def __len__(self) -> int:
        return len(self.names)

    def only(self, agent: int) -> "Team":
        """A team of that one agent."""
        images = tuple(image._replace(agent=0) for image in self.images if image.agent == agent)
        own = slice(agent, agent + 1)
        return Team(
            self.names[own], self.obs_sizes[own], self.actions[own], self.frame_shape, images=images
        )

    @property
    def roles(self) -> list[str]:
        """Each agent's name without its trailing number."""
        return [name.rstrip("0123456789") for name in self.names]

    @property
    def obs_dtype(self) -> np.dtype:
        return np.dtype(np.float32 if self.frame_shape is None else np.uint8)

    @property
    def choice_columns(self) -> np.ndarray:
        """[action_size] bool: the columns of the one-hot groups."""
        return np.hstack([np.arange(action.size) >= action.continuous for action in self.actions])

    @cached_property
    def obs_size(self) -> int:
        return sum(self.obs_sizes)

    @cached_property
    def action_sizes(self) -> tuple[int, ...]:
        return tuple(action.size for action in self.actions)

    @cached_property
    def action_size(self) -> int:
        return sum(self.action_sizes)

    @cached_property
    def obs_slices(self) -> tuple[slice, ...]:
        return _side_by_side(self.obs_sizes)

    @cached_property
    def action_slices(self) -> tuple[slice, ...]:
        return _side_by_side(self.action_sizes)


def _side_by_side(sizes: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True))
