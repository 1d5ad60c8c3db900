"""Envs for the tests of env.processes and of `oarlock check`."""

import ctypes
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    """Episodes of uneven length. ``dice`` says where its chance comes from."""

    observation_space = spaces.Box(-99, 99, (2,))
    action_space = spaces.Discrete(3)

    def __init__(self, dice="own", length=None, fate=None, pids=None):
        self.dice, self.length, self.fate, self.resets = dice, length, fate, 0
        if pids:
            print("An env may print.")
            assert "paddle" not in sys.modules
            helper = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(99)"])
            Path(pids, str(os.getpid())).touch()
            Path(pids, str(helper.pid)).touch()

    def roll(self):
        if self.dice == "global":
            return random.random() + np.random.normal()  # noqa: NPY002
        if self.dice == "unseeded":
            return np.random.default_rng().normal()
        return self.np_random.normal() + self.resets * (self.dice == "carried")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.resets = self.length or self.np_random.integers(1, 9), self.resets + 1
        return np.array([self.roll(), self.left], np.float32), {}

    def step(self, action):
        self.left -= 1
        if self.fate == "raise":
            raise Jam(7, "stuck")
        if self.fate == "hang":
            print("hanging", flush=True)
            ctypes.PyDLL(None).sleep(99)  # holds the GIL
        if self.fate == "slow":
            time.sleep(0.005)
        obs = [np.nan if self.fate == "nan" else self.roll() + action, self.left]
        info = {"measures": {"last": 1}} if self.left == 0 else {}
        return np.array(obs, np.float32), float(action == 1), self.left == 0, False, info


class Jam(Exception):
    def __init__(self, code, word):  # so it cannot be unpickled
        super().__init__(f"{word} at {code}")


class Shared(Walk):
    place = [0]  # noqa: RUF012

    def step(self, action):
        self.place[0] += action - 1
        return super().step(action)
