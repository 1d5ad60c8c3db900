"""An env that shows its process id and its age, and that misbehaves when told to."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np


class Moody(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, mood="calm", after=0, orders=None):
        self.mood, self.after, self.orders, self.age = mood, after, orders, 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        self.age += 1
        if self.orders and Path(self.orders, f"hang-{os.getpid()}").exists():
            time.sleep(1000)
        if self.age > self.after and self.mood == "raises":
            raise ZeroDivisionError("the gearbox jammed")
        if self.age > self.after and self.mood == "crashes":
            os._exit(3)
        return self._observe(), 1.0, False, self.age % 50 == 0, {}

    def _observe(self):
        return np.array([os.getpid(), self.age, self.np_random.random()], np.float32)
