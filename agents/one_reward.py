"""A team that learns one value needs one reward."""

import numpy as np

from oarlock.envs import Team
from oarlock.errors import InputError
from oarlock.sampling.random_rewards import differ, of_those_present


def require_one_reward(reward: np.ndarray, alive: np.ndarray | None, team: Team | None) -> None:
    """Refuses rewards [rows, agents] that differ among the agents that acted or were paid."""
    reward = of_those_present(reward, alive)
    if (differs := differ(reward)).any():
        row, names = reward[differs.argmax()], team.names if team else range(reward.shape[1])
        each = [f"{names[i]} got {row[i]:g}" for i in (np.nanargmin(row), np.nanargmax(row))]
        raise InputError(
            "This algorithm learns one value for the team, and this team's rewards differ: "
            f"{' and '.join(each)}. Set env.common_reward=sum (or mean), or use iql."
        )
