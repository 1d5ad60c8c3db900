"""Many steps of a compiled env, as part of a ``Plan``."""

from typing import TYPE_CHECKING

import numpy as np

from oarlock.backend.plan import Each, Plan
from oarlock.envs.compiled import driver
from oarlock.envs.compiled.driver import Seen
from oarlock.envs.steps import Observation, Step

if TYPE_CHECKING:
    from oarlock.envs.compiled.batch import CompiledBatch


class PlannedSteps:
    """``seen`` has what is acted on at each of ``count`` steps, and then what follows the last."""

    def __init__(self, envs: "CompiledBatch", count: int) -> None:
        self.envs, self.seen, self.final = envs, envs.new_rows(count + 1), envs.new_rows(count)
        self.outcomes = envs.new_outcomes(count)
        self.reward, self.terminated, self.ended, _ = self.outcomes

    def add_to(self, plan: Plan, actions: np.ndarray) -> None:
        after = Seen(*(rows[1:] for rows in self.seen))
        moving = [*map(Each, (after, self.final, *self.outcomes))]
        plan.add(driver.decode, self.envs.tables, Each(actions))
        plan.add_together(driver.step, [(*share, *moving) for share in self.envs.shares()])

    def start_from(self, obs: Observation) -> None:
        for rows, given in zip(self.seen, obs._replace(alive=np.True_), strict=True):  # type: ignore[arg-type]
            if rows.size:
                rows[0] = given

    def kept(self) -> "PlannedSteps":
        """A copy, which the next run of the plan leaves alone."""
        kept = PlannedSteps(self.envs, len(self.ended))
        pairs = zip(*((*x.seen, *x.final, *x.outcomes) for x in (kept, self)), strict=True)
        for target, source in pairs:
            target[...] = source
        return kept

    def observation(self, at: int) -> Observation:
        return self.envs.observation(Seen(*(rows[at] for rows in self.seen)), False)

    def rows_of(self, at: int) -> tuple[Seen, Seen, list[np.ndarray]]:
        """What follows a step, what it led to before any reset, and its outcomes."""
        obs, final = Seen(*(x[at + 1] for x in self.seen)), Seen(*(x[at] for x in self.final))
        return obs, final, [rows[at] for rows in self.outcomes]

    def step(self, at: int) -> Step:
        obs, final, outcomes = self.rows_of(at)
        return self.envs.as_step(obs, final, *outcomes)
