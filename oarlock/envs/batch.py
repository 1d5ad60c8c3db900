"""The one interface between envs and everything else: many copies, all agents, one call."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from oarlock.envs.team import Team
from oarlock.errors import InputError
from oarlock.state import Stateful

if TYPE_CHECKING:
    from oarlock.envs.codec import Codec


class _AgentsView(NamedTuple):
    values: np.ndarray  # [copies, team.obs_size] of team.obs_dtype, agents side by side
    alive: np.ndarray | None = None  # [copies, agents] bool; None: everyone is present
    mask: np.ndarray | None = None  # [copies, team.action_size] bool; None: anything is allowed


class Observation(_AgentsView):
    """What every agent of every copy sees. An absent agent's columns are zero in all three.

    ``state`` is for central critics. It lies outside the tuple, which unpacks into three.
    """

    state: np.ndarray | None = None  # [copies, team.state_size] float32; None if that size is 0

    def __new__(
        cls,
        values: np.ndarray,
        alive: np.ndarray | None = None,
        mask: np.ndarray | None = None,
        *,
        state: np.ndarray | None = None,
    ) -> Self:
        self = tuple.__new__(cls, (values, alive, mask))
        if state is not None:
            self.state = state
        return self

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**{**self._asdict(), "state": self.state, **changes})


class Step(NamedTuple):
    """The outcome of one step of every copy. A copy whose episode ended is already reset."""

    obs: Observation  # what to act on next: a new episode's first observation where `ended`
    reward: np.ndarray  # [copies, agents] float32: an absent agent may be paid too
    terminated: np.ndarray  # [copies, agents] bool: nothing follows (a time limit is not this)
    ended: np.ndarray  # [copies] bool: the episode is over for all agents, for whatever reason
    final: Observation  # what the action led to, before any reset: bootstrap from this
    score: np.ndarray | None = None  # [copies, agents] what to report, where that is not `reward`
    measures: dict[str, np.ndarray] | None = None  # each [copies]; evaluation sums an episode's

    @property
    def points(self) -> np.ndarray:
        """[copies, agents] what this step adds to the reported return."""
        return self.reward if self.score is None else self.score


class EnvBatch(Stateful, ABC):
    """Copies of one env, stepped together.

    Actions are rows of ``team.action_size`` floats, agents side by side: a Box action lies in
    [-1, 1], and a discrete one is a score for each choice, of which the largest is taken.
    Returned arrays belong to the caller: an env never writes to them again.

    A checkpoint saves every attribute bar those in ``not_saved``. If one cannot be saved, or if
    ``load_state_dict`` raises ValueError, a resumed run starts new episodes and says why.
    """

    not_saved: ClassVar[Sequence[str]] = ("team", "codec", "episode_limit")

    team: Team
    copies: int
    frames_per_second: float = 30  # at which `render` looks natural
    episode_limit: int | None = None  # no episode has more steps; evaluation waits that long

    @cached_property
    def codec(self) -> "Codec":
        """Translates between rows and the env's own spaces; by default, the team's plain ones."""
        from oarlock.envs.codec import Codec  # which imports this module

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

    def close(self) -> None:
        """Releases what the copies hold."""
