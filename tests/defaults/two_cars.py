"""A one-step env with a part for each of two agents, and a config for it."""

import gymnasium
import numpy as np
from gymnasium import spaces

from oarlock.config import files
from oarlock.config.checking import check

ONE = np.ones(1, np.float32)


def config_of(algorithm, env="x", **keys):
    return check(files.merge({"algorithm": algorithm, "env": {"id": env}, "total_steps": 99}, keys))


class Cars(gymnasium.Env):
    observation_space = spaces.Tuple([spaces.Box(0, 1, (1,))] * 2)
    action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

    def reset(self, *, seed=None, options=None):
        return (ONE, ONE), {}

    def step(self, action):
        return (ONE, ONE), float(sum(action)), True, False, {}
