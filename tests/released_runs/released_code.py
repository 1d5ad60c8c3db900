"""An env and a Model as a user of 0.1.0 wrote them. Stored runs name this file: never edit it."""

import gymnasium
import numpy as np
import paddle

from oarlock.models import Model


class Spot(gymnasium.Env):
    """A bright half of a noisy picture shows which action pays."""

    observation_space = gymnasium.spaces.Box(0, 255, (36, 36, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def step(self, action):
        self.steps, reward = self.steps + 1, float(action == self.side)
        return self.draw(), reward, False, self.steps == 7, {}

    def draw(self):
        self.side = self.np_random.integers(2)
        picture = self.np_random.integers(50, size=(36, 36, 3), dtype=np.uint8)
        picture[:, 18 * self.side : 18 * self.side + 18] += 200
        return picture


class Linear(Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.actor = paddle.nn.Linear(obs_dim, act_dim)
        self.critic = paddle.nn.Linear(obs_dim + act_dim, 1)

    def policy(self, obs):
        return self.actor(obs).tanh()

    def value(self, obs, action):
        return self.critic(paddle.concat([obs, action], 1))

    def get_actor_params(self):
        return self.actor.parameters()

    def get_critic_params(self):
        return self.critic.parameters()
