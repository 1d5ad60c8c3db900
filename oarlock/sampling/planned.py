"""A whole rollout on a compiled env as one call. It gives what stepping does, to the bit."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, overload, runtime_checkable

import numpy as np

from oarlock.backend.borrowing import borrowing
from oarlock.backend.plan import Plan
from oarlock.envs import Observation, Team
from oarlock.errors import note_raised_in_env
from oarlock.sampling.experience import Experience, StackedRollout, mask_absent_in_team
from oarlock.sampling.player import Notes

if TYPE_CHECKING:
    from oarlock.envs.compiled.rollouts import PlannedSteps


class PlannedActing(Protocol):
    """An agent's exploring on each of some observations, as the first part of ``plan``."""

    plan: Plan
    actions: np.ndarray  # [steps, copies, action_size]

    def try_prepare(self, steps: int) -> bool:
        """Draws the noise. False, with nothing changed, if the plan no longer fits the agent."""

    def run(self, steps: int) -> int: ...
    def chosen(self) -> tuple[np.ndarray, Notes]: ...


@runtime_checkable
class Planner(Protocol):
    def planned_acting(self, seen: Observation) -> PlannedActing | None:
        """``seen`` has arrays [steps, copies, ...], which the plan will read. None if it cannot."""


class RolloutInOneCall:
    def __init__(self, agent: Planner, steps: "PlannedSteps") -> None:
        values, _, mask, state = (rows[:-1] if rows.size else None for rows in steps.seen)
        assert values is not None
        self.steps, self.length = steps, len(values)
        self.acting = agent.planned_acting(Observation(values, None, mask, state))
        if self.acting is not None:
            steps.add_to(self.acting.plan, self.acting.actions)

    def collect(
        self, obs: Observation, returns: np.ndarray
    ) -> tuple[Sequence[Experience], list[np.ndarray]] | None:
        """As ``Worker.collect``. It adds to the ``returns`` of the episodes under way."""
        acting, steps = self.acting, self.steps
        if acting is None or not acting.try_prepare(self.length):
            self.acting = None
            return None
        steps.start_from(obs)
        try:
            with steps.envs.faults_named():
                is_refused = acting.run(self.length)
        except Exception as error:
            note_raised_in_env(error)
            raise
        if is_refused:
            raise FloatingPointError("The actions hold NaN: the policy has diverged.")
        finished = np.empty((np.count_nonzero(steps.ended), returns.shape[1]))
        _add_up(steps.reward, steps.ended, returns, finished)
        return _Rollout(steps.kept(), *acting.chosen(), steps.envs.team), [*finished]


@borrowing
def _add_up(
    reward: np.ndarray, ended: np.ndarray, returns: np.ndarray, finished: np.ndarray
) -> None:
    count = 0
    for step in range(len(reward)):
        for copy in range(len(returns)):
            for agent in range(returns.shape[1]):
                returns[copy, agent] += reward[step, copy, agent]
                if ended[step, copy]:
                    finished[count, agent], returns[copy, agent] = returns[copy, agent], 0
            count += ended[step, copy]


class _Rollout(StackedRollout):
    def __init__(
        self, steps: "PlannedSteps", actions: np.ndarray, notes: Notes, team: Team
    ) -> None:
        self._steps, self._actions, self._notes, self._team = steps, actions, notes, team

    def __len__(self) -> int:
        return len(self._actions)

    @overload
    def __getitem__(self, at: int) -> Experience: ...
    @overload
    def __getitem__(self, at: slice) -> list[Experience]: ...
    def __getitem__(self, at: Any) -> Any:
        if isinstance(at := range(len(self))[at], range):
            return [*map(self.__getitem__, at)]
        step = self._steps.step(at)
        step = step._replace(final=mask_absent_in_team(self._team, step.final))
        notes = {name: rows[at] for name, rows in self._notes.items()}
        return Experience(self._steps.observation(at), self._actions[at], step, notes)

    def arrays(self) -> dict[str, np.ndarray]:
        steps = self._steps
        values, _, mask, state = (rows[:-1] for rows in steps.seen)
        arrays = {"obs": values, "mask": mask, "state": state, "action": self._actions}
        arrays |= {"reward": steps.reward, "terminated": steps.terminated, "ended": steps.ended}
        if len(self._team) > 1 and not steps.final.alive.all():
            arrays["next_alive"] = steps.final.alive
        return {name: rows for name, rows in arrays.items() if rows.size} | self._notes

    def observations(self) -> Iterator[Observation]:
        rows = (x[:-1].reshape(-1, x.shape[2]) if x.size else None for x in self._steps.seen)
        yield Observation._make(rows)._replace(alive=None)
