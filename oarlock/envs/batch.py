"""The one interface between envs and everything else: many copies, all agents, one call."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from oarlock.envs.codec import Codec
from oarlock.envs.steps import Observation, Step
from oarlock.envs.team import Team
from oarlock.errors import InputError
from oarlock.state import Names, Stateful

if TYPE_CHECKING:
    from oarlock.envs.compiled.rollouts import PlannedSteps


class EnvBatch(Stateful, ABC):
    """Copies of one env, stepped together.

    Actions are rows of ``team.action_size`` floats, agents side by side: a Box action lies in
    [-1, 1], and a discrete one is a score for each choice, of which the largest is taken.
    Returned arrays belong to the caller: an env never writes to them again.

    A checkpoint saves every attribute bar those in ``not_saved``. If one cannot be saved, or if
    ``load_state_dict`` raises ValueError, a resumed run starts new episodes and says why.
    """

    not_saved: Names = ("team", "codec", "episode_limit", "before_reset")

    team: Team
    copies: int
    frames_per_second: float = 30  # the playback rate for `render`
    is_batched: bool = True  # whether many copies step in about the time of one
    is_compiled: bool = False  # whether it runs none of a user's Python
    #: A game of turns calls this as its first copy ends, while the last position can still be seen.
    before_reset: Callable[[], None] | None = None
    hides_information: bool | None = None  # for a game of turns that says whether it does
    has_goals: bool = False  # whether it is a goal env, which can `judge_goals`
    has_shaped_rewards: bool = False  # whether `env.schedule.shaping` weighs a hint for learning
    vector_size: int | None = None  # how many copies it steps at once, however few are wanted
    episode_limit: int | None = None  # the maximum episode length; evaluation waits that long

    @cached_property
    def codec(self) -> Codec:
        """Translates between rows and the env's own spaces; by default, the team's plain ones."""
        return Codec.from_team(self.team)

    @abstractmethod
    def reset(self, seed: int) -> Observation:
        """Starts a new episode in every copy. The seed also decides all later episodes."""

    @abstractmethod
    def step(self, action: np.ndarray) -> Step:
        """Applies ``action`` [copies, team.action_size] and resets the copies that end."""

    def render(self) -> np.ndarray:
        """A picture of the first copy, [height, width, 3] uint8."""
        raise InputError(f"{type(self).__name__} cannot be watched: it has no render().")

    def set_attributes(self, values: Mapping[str, float]) -> None:
        """Gives the env's attributes these values, for ``env.schedule``."""
        raise InputError(f"{type(self).__name__} has no attributes for env.schedule to set.")

    def measure_info(self, keys: Sequence[str]) -> None:
        """Asks that each step's ``measures`` have these keys of the env's info, as ``info/KEY``."""

    def judge_goals(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With ``has_goals``: the reward for arriving at each observation, and if that ends it."""
        raise NotImplementedError

    def planned_steps(self, count: int) -> "PlannedSteps | None":
        """For a compiled env whose agents all end together: its steps, as part of a plan."""
        return None

    def close(self) -> None:
        """Releases what the copies hold."""
