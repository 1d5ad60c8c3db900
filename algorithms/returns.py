"""Returns and advantages, as pure functions whose arguments' first axis is time.

``next_values`` are of the observations that the steps led to, before any reset. Where a step
``terminated`` that value counts for nothing; where it only ``ended``, at a time limit, it does.
The returns take NumPy arrays, or tensors whose flags are 0 and 1, as in a compiled method.
"""

from typing import Any

import numpy as np
import paddle

Steps = Any  # an array or a tensor: [steps, copies], or [steps, copies, agents]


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
    return _summed_backwards(deltas, carried, 0.0)


def lambda_returns(
    rewards: Steps,
    next_values: Steps,
    terminated: Steps,
    ended: Steps,
    gamma: float,
    td_lambda: float,
) -> Steps:
    """TD(lambda): 0 gives one-step targets, and 1 the n-step returns to the arrays' end."""
    discounts = gamma * (1 - terminated)
    carried = discounts * td_lambda * (1 - ended)
    return _summed_backwards(
        rewards + (discounts - carried) * next_values, carried, next_values[-1]
    )


def n_step_returns(
    rewards: Steps, next_values: Steps, terminated: Steps, ended: Steps, gamma: float, n: int
) -> Steps:
    """Up to ``n`` rewards, and then a value; fewer where an episode or the arrays end."""
    concat: Any = np.concatenate if isinstance(rewards, np.ndarray) else paddle.concat
    discounts = gamma * (1 - terminated)
    returns = one_step = rewards + discounts * next_values
    for _ in range(min(n, rewards.shape[0]) - 1):
        later = concat([returns[1:], next_values[-1:]])
        returns = one_step + discounts * (1 - ended) * (later - next_values)
    return returns


def vtrace(
    rewards: Steps,
    values: Steps,
    next_values: Steps,
    terminated: Steps,
    ended: Steps,
    ratios: Steps,
    gamma: float,
    trace_lambda: float = 1.0,
    *,
    clip_rho: float = 1.0,
    clip_pg_rho: float = 1.0,
) -> tuple[Steps, Steps]:
    """V-trace (Espeholt et al., 2018): the values' targets, and the policy's advantages.

    ``ratios`` are each action's probability now, over that when it was taken. Where they are all
    1, the advantages are GAE's.
    """
    concat: Any = np.concatenate if isinstance(rewards, np.ndarray) else paddle.concat
    discounts = gamma * (1 - terminated)
    deltas = rewards + discounts * next_values - values
    carried = discounts * trace_lambda * (1 - ended)
    errors = _summed_backwards(ratios.clip(max=clip_rho) * deltas, carried * ratios.clip(max=1), 0)
    later = concat([errors, 0 * errors[:1]])[1:]
    return values + errors, ratios.clip(max=clip_pg_rho) * (deltas + carried * later)


def _summed_backwards(terms: Steps, carried: Steps, last: Any) -> Steps:
    """x[t] = terms[t] + carried[t] * x[t + 1], where ``last`` follows the last step."""
    is_array = isinstance(terms, np.ndarray)
    steps = zip(*(x if is_array else x.unbind() for x in (terms, carried)), strict=True)
    sums = [last := term + share * last for term, share in reversed([*steps])][::-1]
    return np.array(sums, np.float32) if is_array else paddle.stack(sums)
