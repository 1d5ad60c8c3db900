"""Learning from rollouts of an older policy, as IMPALA does."""

from collections.abc import Sequence

import numpy as np

from oarlock.learners.rollout import Arrays, RolloutLearner, _statistics
from oarlock.sampling.experience import Experience


class VTraceLearner(RolloutLearner):
    """Gives the agent's ``learn`` rewards and ends in place of advantages, which it works out.

    With memory, a trace goes no further than its sequence. The options are RolloutLearner's.
    """

    _declared_state = ""

    def _signals(
        self, rollout: Sequence[Experience], steps: Arrays, values: np.ndarray, alive: np.ndarray
    ) -> Arrays:
        cut_every = self.sequence_steps if "memory" in steps else 0
        finals, ended = self._next_values(rollout, steps, values, alive, cut_every)
        rewards, terminated = self.reward_scale * steps["reward"], steps["terminated"] | ~alive
        if self.normalise_values:
            # Only the returns' statistics come from the workers' values. With these rewards, the
            # standardised values obey the same Bellman equation as the true ones.
            self._advantages_and_targets(steps, values, finals, ended, alive)
            mean, deviation = _statistics(self.return_sums)
            rewards = (rewards - mean + self.gamma * mean * ~terminated) / deviation
        return {
            "rewards": rewards,
            "terminated": terminated,
            "ended": ended,
            "final_values": finals,
        }

    def _flat(self, rows: Arrays) -> Arrays:
        return super()._flat(rows) | {"rewards": rows["rewards"]}
