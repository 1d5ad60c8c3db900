"""Envs for the tests of resuming, and of faults in mid-run."""

import os
import signal

import gymnasium
import numpy as np
from gymnasium import spaces


class Drift(gymnasium.Env):
    """A point that remembers every push. ``chance`` says where its randomness comes from."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, chance="seed", fault=None, after=0):
        self.chance, self.fault, self.left = chance, fault, after

    def reset(self, *, seed=None, options=None):
        super().reset(seed=None if self.chance == "entropy" else seed)
        self.place, self.steps = self.np_random.normal(size=2), 0
        self.length = int(self.np_random.integers(7, 20))
        return self.place, {}

    def step(self, action):
        self.place = self.place + 0.2 * action + 0.1 * self.np_random.normal(size=2)
        self.steps, self.left = self.steps + 1, self.left - 1
        obs, reward = self.place, -float(np.abs(self.place).sum())
        if self.chance == "global":  # in the reward alone, so that a replay still arrives
            reward += np.random.rand()  # noqa: NPY002
        if self.left == 0:
            obs = {"nan": obs * np.nan, "shape": obs[:1]}.get(self.fault, obs)
            reward = {"inf": np.inf, "huge": 3e38}.get(self.fault, reward)
            for name in os.environ.get("DRIFT_SIGNALS", "").split():
                signal.raise_signal(signal.Signals[name])
        return obs, reward, reward < -4, self.steps == self.length, {}
