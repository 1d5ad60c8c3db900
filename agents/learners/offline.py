"""Learning from a log alone."""

from collections.abc import Sequence

import numpy as np

from oarlock.agents.base import Agent
from oarlock.agents.learners.base import Learner, LoggedSteps, metrics_of
from oarlock.envs import EnvBatch
from oarlock.sampling.experience import Experience
from oarlock.state import Names


class OfflineLearner(Learner):
    """Makes one update for each of the run's steps, on a batch from the log.

    The agent's ``learn`` gets the fields of a replay. With ``next_actions`` it also gets the action
    that the log took next, as ``next_action``, and ``has_next`` says where that is known.
    ``gamma`` is as for a ``ReplayLearner``.
    """

    saved_fields: Names = ("rng",)
    setting_fields: Names = ("batch_size",)
    not_saved: Names = ("data", "_next_actions", "_gamma")

    def __init__(
        self,
        agent: Agent,
        *,
        batch_size: int,
        next_actions: bool = False,
        gamma: float | None = None,
        seed: int | np.random.SeedSequence | None = None,
    ) -> None:
        super().__init__(agent)
        self.batch_size, self._next_actions, self._gamma = batch_size, next_actions, gamma
        self.rng = np.random.default_rng(seed)
        self.data: LoggedSteps | None = None

    def attach(self, envs: EnvBatch, data: LoggedSteps | None) -> None:
        self.data = data
        if data is not None and self._gamma is not None:
            data.add_late_rewards(self._gamma)

    def update(self, rollout: Sequence[Experience]) -> list[dict[str, float]]:
        assert self.data is not None, "attach() gives it its data"
        rows = self.data.sample(self.batch_size, self.rng, self._next_actions)
        return [self.to_log(metrics_of(self.agent.learn(**rows)))]
