"""A small env that the tests of conventions bend in different ways."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Tick(gymnasium.Env):
    """Sees its own clock, is paid 1 a step, and is truncated at the third."""

    observation_space, action_space = Box(0, 99, (1,)), Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.given = 0, []
        return self.look(), {}

    def step(self, action):
        self.time += 1
        self.given.append(action)
        return self.look(), 1.0, False, self.time >= 3, {}

    def look(self):
        return np.float32([self.time])


def tick(**members):
    return type("Tick", (Tick,), members)


def answering(*result, **members):
    """An env whose every step gives ``result`` after its observation."""
    return tick(step=lambda self, action: (self.look(), *result), **members)


def play(envs, steps, action=None, seed=0):
    """The steps from a reset, with the same row of actions for every copy."""
    row = np.zeros(envs.team.action_size) if action is None else action
    envs.reset(seed)
    return [envs.step(np.tile(np.float32(row), (envs.copies, 1))) for _ in range(steps)]
