"""Envs and a Model as a user of 0.2.0 wrote them.

Stored runs name this file: never edit it.
"""

import gymnasium
import numpy as np
import paddle
from gymnasium import spaces

from oarlock.models import ConvNet, Model


class Board(gymnasium.Env):
    """The default convolutions of 0.2.0 read only 14 of its 16 rows and columns."""

    observation_space = spaces.Box(0, 255, (16, 16, 3), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def step(self, action):
        self.steps, reward = self.steps + 1, float(action == self.side)
        return self.draw(), reward, False, self.steps == 7, {}

    def draw(self):
        self.side = self.np_random.integers(2)
        board = np.zeros((16, 16, 3), np.uint8)
        board[3, 3 + self.side] = board[14, 13 + self.side] = 255
        return board


class Cars(gymnasium.Env):
    """Tuple spaces and one reward, which 0.2.0 read as one agent."""

    observation_space = spaces.Tuple([spaces.Box(0, 1, (1,))] * 2)
    action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.coins = self.np_random.integers(2, size=2)
        return self.look(), {}

    def step(self, action):
        return self.look(), float(np.mean(np.array(action) == self.coins[::-1])), True, False, {}

    def look(self):
        return tuple(np.array([coin], np.float32) for coin in self.coins)


class Cards(gymnasium.Env):
    """Its mask is in the info. In 0.2.0, `doubled: no` came as text, which is true."""

    observation_space = spaces.Box(0, 1, (4,))
    action_space = spaces.Discrete(4)

    def __init__(self, **options):
        self.stake = 2.0 if options["doubled"] else 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand = self.np_random.permutation(np.float32([1, 1, 0, 0]))
        return self.hand, {"action_mask": self.hand}

    def step(self, action):
        assert self.hand[action]
        return self.hand, self.stake * action, True, False, {"action_mask": self.hand}


class Eyes(Model):
    def __init__(self, act_dim):
        super().__init__()
        self.trunk = ConvNet((16, 16, 3), features=4, seed=0)
        self.actor, self.critic = paddle.nn.Linear(4, act_dim), paddle.nn.Linear(4, 1)

    def policy(self, obs):
        return self.actor(self.trunk(obs))

    def value(self, obs):
        return self.critic(self.trunk(obs)).reshape([-1])

    def policy_and_value(self, obs):
        return self.policy(obs), self.value(obs)
