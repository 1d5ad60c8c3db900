"""A user's env with pictures, and an algorithm that learns from sequences with its notes."""

import gymnasium
import numpy as np
import paddle
from gymnasium import spaces

from oarlock.agents import OffPolicyAgent
from oarlock.algorithms import Algorithm
from oarlock.config import OffPolicyConfig
from oarlock.models import Model


class Specks(gymnasium.Env):
    """Shows random pixels, alone or beside the count of steps."""

    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, counts=False):
        picture = spaces.Box(0, 255, (12, 13, 3), np.uint8)
        both = spaces.Dict(count=spaces.Box(0, 9, (1,)), picture=picture)
        self.counts, self.observation_space = counts, both if counts else picture

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.seen(), {}

    def step(self, action):
        self.steps += 1
        return (
            self.seen(),
            -float(action[0] ** 2),
            self.np_random.random() < 0.1,
            self.steps == 9,
            {},
        )

    def seen(self):
        picture = self.np_random.integers(256, size=(12, 13, 3), dtype=np.uint8)
        return {"count": np.float32([self.steps]), "picture": picture} if self.counts else picture


class Still(Model):
    def __init__(self):
        super().__init__()
        self.layer = paddle.nn.Linear(1, 1)


class Idle(Algorithm):
    def predict(self, obs):
        return self.model.layer(obs[:, :1]).tanh()

    sample = predict


class Noting(OffPolicyAgent):
    replayed_notes = ("count",)

    def explore(self, obs):
        return super().explore(obs)[0], {"count": obs.values[:, 0]}

    def learn(self, obs, action, reward, next_obs, terminal, valid, count):
        apart = np.abs(obs[1:] - next_obs[:-1])[valid[1:]].sum()
        wrong = np.abs(count - obs[..., 0]).sum()
        return {"apart": apart, "wrong": wrong, "valid": valid.mean(), "pixels": obs.mean()}


class Sequences(OffPolicyConfig):
    def replayed_steps(self):
        return 4

    def build_agent(self, team, seed, search=()):
        return Noting(Idle(Still()), team, warmup_steps=self.warmup_steps, seed=seed)
