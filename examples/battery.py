"""A battery that trades power, as an env that Oarlock compiles.

oarlock train examples/battery.py:Battery algorithm=ppo total_steps=1e6
"""

import numpy as np
from gymnasium import spaces

import oarlock


class Battery(oarlock.CompiledEnv):
    """100 MWh and 25 MW, for four days. An action is in kW, and a reward in dollars."""

    def __init__(self, swing=35.0, noise=6.0):
        self.swing, self.noise = swing, noise
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float32)
        self.action_space = spaces.Box(-25e3, 25e3, (1,), np.float32)

    def observe(self):
        self.surprise = 0.7 * self.surprise + self.np_random.normal(0, self.noise)
        self.price = 70 - self.swing * np.sin(2 * np.pi * self.hour / 24) + self.surprise
        return np.float32([self.charge, self.price, self.hour % 24])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.hour, self.charge, self.surprise = 0, 0.0, 0.0
        return self.observe(), {}

    def step(self, action):
        kwh = min(max(float(action[0]), -self.charge), 1e5 - self.charge)
        bought = kwh / 0.95 if kwh > 0 else kwh * 0.95
        reward = -(bought * self.price + 2 * abs(kwh)) / 1e3
        self.charge += kwh
        self.hour += 1
        return self.observe(), reward, False, self.hour >= 96, {"throughput": abs(kwh) / 1e3}
