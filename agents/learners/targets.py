"""What a ``RolloutLearner`` works out from a rollout, for its agent to learn from."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from oarlock.agents.batching import Arrays
from oarlock.agents.normalisers import in_deviations, mean_and_deviation, power_sums
from oarlock.algorithms.returns import generalised_advantages
from oarlock.state import Names, Stateful


class Rollout(NamedTuple):
    """Each array is [steps, copies, agents]. A team that learns one value counts as one agent."""

    reward: np.ndarray
    values: np.ndarray
    next_values: np.ndarray  # of what each step led to, before any reset
    terminated: np.ndarray  # nothing follows, so the next value counts for nothing
    ended: np.ndarray  # no return may reach past this step
    alive: np.ndarray
    gamma: float
    #: The batch's other fields, such as ``obs`` and ``action``, each [steps, copies, ...].
    fields: Mapping[str, np.ndarray] = MappingProxyType({})

    def advantages(self, gae_lambda: float) -> np.ndarray:
        return generalised_advantages(*self[:5], self.gamma, gae_lambda)


#: Gives fields for the agent's ``learn``, each [steps, copies, agents].
Targets = Callable[[Rollout], Arrays]


class GAE(Stateful):
    """The ``advantages``, which it may standardise for each agent, and the ``target_values``."""

    setting_fields: Names = ("gae_lambda", "normalise_advantages")

    def __init__(self, gae_lambda: float = 0.95, normalise_advantages: bool = False) -> None:
        self.gae_lambda, self.normalise_advantages = gae_lambda, normalise_advantages

    def __call__(self, rollout: Rollout) -> Arrays:
        advantages = rollout.advantages(self.gae_lambda)
        targets = advantages + rollout.values
        if self.normalise_advantages and advantages[..., 0].size > 1:
            mean, deviation = mean_and_deviation(power_sums(advantages, rollout.alive))
            advantages = in_deviations(advantages - mean, deviation)
        return {"advantages": advantages, "target_values": targets}


class VTraceInputs(GAE):
    """What ``IMPALA`` needs to find V-trace's targets with its present networks.

    Its ``target_values`` are GAE's, and serve only for the statistics of ``normalise_values``.
    """

    def __call__(self, rollout: Rollout) -> Arrays:
        return {
            "rewards": rollout.reward,
            "terminated": rollout.terminated,
            "ended": rollout.ended,
            "final_values": rollout.next_values,
            "target_values": rollout.advantages(self.gae_lambda) + rollout.values,
        }
