"""A team that learns one value needs one reward."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np

from oarlock.envs import EnvBatch, Team, make_envs
from oarlock.envs.grids.batch import GridBatch
from oarlock.envs.shaping import ShapedBatch
from oarlock.errors import InputError
from oarlock.models import ActionHead

PROBE_STEPS, PROBE_COPIES = 200, 2048


def require_one_reward(reward: np.ndarray, alive: np.ndarray | None, team: Team | None) -> None:
    """Refuses rewards [rows, agents] that differ among the agents that acted or were paid."""
    reward = np.reshape(reward, (len(reward), -1))
    if alive is not None:
        reward = np.where(np.logical_or(alive, reward != 0), reward, np.nan)
    acted = reward.T.copy()
    low, high = np.fmin.reduce(acted), np.fmax.reduce(acted)
    if (differs := high - low > 1e-6 * np.abs(high)).any():
        row, names = acted[:, differs.argmax()], team.names if team else range(len(acted))
        each = [f"{names[i]} got {row[i]:g}" for i in (np.nanargmin(row), np.nanargmax(row))]
        raise InputError(
            "This algorithm learns one value for the team, and this team's rewards differ: "
            f"{' and '.join(each)}. Set env.common_reward=sum (or mean), or use iql."
        )


def play_for_one_reward(
    envs: EnvBatch, env_id: str, kwargs: Mapping[str, Any], most_steps: int
) -> None:
    """Random play shows most rewards that differ. Training refuses any that it missed."""
    if isinstance(envs.unwrapped if isinstance(envs, ShapedBatch) else envs, GridBatch):
        with closing(make_envs(env_id, PROBE_COPIES, kwargs)) as many:  # fast, and it seldom pays
            _play(many, PROBE_STEPS)
    else:
        _play(envs, min(PROBE_STEPS, most_steps))


def _play(envs: EnvBatch, steps: int) -> None:
    head, rng, obs = ActionHead(envs.team.actions), np.random.default_rng(0), envs.reset(0)
    for _ in range(steps):
        step = envs.step(head.choose(rng.random((envs.copies, head.size)), obs.mask))
        require_one_reward(step.reward, obs.alive, envs.team)
        obs = step.obs
