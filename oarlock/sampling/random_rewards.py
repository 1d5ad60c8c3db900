"""What a team is paid in a short spell of random play."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from itertools import islice
from typing import Any

import numpy as np

from oarlock.envs import EnvBatch, make_envs
from oarlock.envs.grids.batch import GridBatch
from oarlock.envs.shaping import unshaped
from oarlock.sampling.joint_policy import random_steps

PROBE_STEPS, PROBE_COPIES = 200, 2048


def random_rewards(
    envs: EnvBatch, env_id: str, kwargs: Mapping[str, Any], most_steps: int
) -> Iterator[np.ndarray]:
    """Each step's ``of_those_present``, [copies, agents]."""
    steps = min(PROBE_STEPS, most_steps)
    with ExitStack() as stack:
        if isinstance(unshaped(envs), GridBatch):
            many = make_envs(env_id, PROBE_COPIES, kwargs)  # fast, and it seldom pays
            envs, steps = stack.enter_context(closing(many)), PROBE_STEPS
        for obs, step in islice(random_steps(envs, 0), steps):
            yield of_those_present(step.reward, obs.alive)


def of_those_present(reward: np.ndarray, alive: np.ndarray | None) -> np.ndarray:
    """The rewards [rows, agents], with NaN for an agent that neither acted nor was paid."""
    reward = np.reshape(reward, (len(reward), -1))
    return reward if alive is None else np.where(np.logical_or(alive, reward != 0), reward, np.nan)


def differ(rewards: np.ndarray) -> np.ndarray:
    """[rows] bool: whether the agents' rewards differ, of those that are not NaN."""
    by_agent = rewards.T.copy()  # NumPy reduces a short last axis slowly
    low, high = np.fmin.reduce(by_agent), np.fmax.reduce(by_agent)
    return high - low > 1e-6 * np.abs(high)


def cancel(rewards: np.ndarray, share: float) -> bool:
    """Whether their sum over agents keeps less than this ``share`` of the agents' variances."""
    paid = np.nan_to_num(rewards.astype(np.float64))
    return bool(paid.sum(axis=1).var() < share * paid.var(axis=0).sum())
