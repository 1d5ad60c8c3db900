"""What a worker hands to a learner."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.envs import Observation, Step, Team
from oarlock.envs.steps import filled_in


class Experience(NamedTuple):
    """One step of every env copy. Its action masks also mask out absent agents."""

    obs: Observation
    action: np.ndarray  # [copies, action_size]
    step: Step
    notes: dict[str, np.ndarray]  # the agent's extra outputs, such as values; [copies, ...]

    def breaks(self) -> np.ndarray:
        """[copies] bool: whether any agent's trajectory ends here, so returns must stop."""
        breaks = self.step.ended | self.step.terminated.any(axis=1)
        if self.step.obs.alive is not None:
            was_alive = True if self.obs.alive is None else self.obs.alive
            breaks = breaks | (was_alive & ~self.step.obs.alive).any(axis=1)
        return breaks


class StackedRollout(Sequence[Experience]):
    """A rollout that is held as arrays [steps, copies, ...], and makes its steps on demand."""

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """What ``over_time`` gives."""

    @abstractmethod
    def observations(self) -> Iterator[Observation]:
        """All that was acted on, in any grouping."""


def acted_on(rollout: Sequence[Experience]) -> Iterator[Observation]:
    if isinstance(rollout, StackedRollout):
        return rollout.observations()
    return (experience.obs for experience in rollout)


def mask_absent(team: Team, obs: Observation) -> Observation:
    """Folds ``alive`` into ``mask``, so that an absent agent's action is zero everywhere."""
    if obs.alive is None:
        return obs
    if obs.alive.all():
        return obs._replace(alive=None)
    present = obs.alive.repeat(team.action_sizes, axis=1)
    return obs._replace(mask=present if obs.mask is None else present & obs.mask)


def mask_absent_in_team(team: Team, obs: Observation) -> Observation:
    """``mask_absent``, for rows where a lone agent's absence says nothing: terminal or padding."""
    is_alone = len(team) == 1 and not team.fixed_size
    return obs._replace(alive=None) if is_alone else mask_absent(team, obs)


def over_time(rollout: Sequence[Experience]) -> dict[str, np.ndarray]:
    """A rollout as named arrays [steps, copies, ...], the agent's notes among them.

    ``alive``, ``next_alive`` and ``mask`` are left out if all true, and ``state`` if there is none.
    """
    if isinstance(rollout, StackedRollout):
        return rollout.arrays()
    obs, actions, steps, notes = zip(*rollout, strict=True)
    columns: dict[str, Any] = {
        "obs": [each.values for each in obs],
        "alive": [each.alive for each in obs],
        "mask": [each.mask for each in obs],
        "state": [each.state for each in obs],
        "action": actions,
        "reward": [step.reward for step in steps],
        "terminated": [step.terminated for step in steps],
        "ended": [step.ended for step in steps],
        "next_alive": [step.final.alive for step in steps],
        **{name: [each[name] for each in notes] for name in notes[0]},
    }
    return {name: np.array(rows) for name, x in columns.items() if (rows := filled_in(x))}
