"""Returns and advantages, as pure functions of arrays whose first axis is time.

``next_values`` are of the observations that the steps led to, before any reset. Where a step
``terminated`` that value counts for nothing; where it only ``ended``, at a time limit, it does.
"""

import numpy as np


def generalised_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """GAE (Schulman et al., 2016). Arrays are [steps, copies], or [steps, copies, agents]."""
    terminated = np.asarray(terminated, bool)
    deltas = rewards + gamma * np.where(terminated, 0, next_values) - values
    carried = gamma * gae_lambda * ~(terminated | np.asarray(ended, bool))
    advantages, later = np.empty(deltas.shape, np.float32), 0.0
    for step in reversed(range(len(deltas))):
        advantages[step] = later = deltas[step] + carried[step] * later
    return advantages


def lambda_returns(
    rewards: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    gamma: float,
    td_lambda: float,
) -> np.ndarray:
    """TD(lambda): 0 gives one-step targets, and 1 the n-step returns to the arrays' end."""
    # They are the advantages over any values that agree with `next_values` within an episode.
    values = np.roll(next_values, 1, axis=0)
    given = (rewards, values, next_values, terminated, ended, gamma, td_lambda)
    return generalised_advantages(*given) + values
