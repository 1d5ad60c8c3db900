"""Moves attributes of the envs along their schedules as a run goes on."""

from collections.abc import Collection, Mapping

from oarlock.envs import EnvBatch
from oarlock.schedules import Schedule

STAGES = 1000  # in a run. Telling the envs at every step would slow those in other processes.


class Curriculum:
    """The attributes in ``whole`` take whole numbers."""

    def __init__(
        self, schedules: Mapping[str, Schedule], whole: Collection[str], total_steps: int
    ) -> None:
        self._schedules, self._whole = schedules, whole
        self._stage_steps = max(total_steps // STAGES, 1)
        self._told: int | None = None

    def at(self, step: int) -> dict[str, float]:
        values = {name: schedule(step) for name, schedule in self._schedules.items()}
        return {name: round(x) if name in self._whole else x for name, x in values.items()}

    def follow(self, envs: EnvBatch, step: int, again: bool = False) -> None:
        """Tells the envs their values at ``step``, if those are new or are wanted ``again``."""
        stage = step - step % self._stage_steps
        if self._schedules and (again or stage != self._told):
            envs.set_attributes(self.at(stage))
            self._told = stage
