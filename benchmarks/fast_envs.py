"""Pendulum and CartPole by Gymnasium's equations: compiled, and Pendulum also batched in NumPy."""

import math

import numpy as np
from gymnasium import spaces

import oarlock
from oarlock.envs import ActionShape, EnvBatch, Observation, Step, Team


class Pendulum(oarlock.CompiledEnv):
    def __init__(self):
        self.observation_space = spaces.Box(-8, 8, (3,), np.float32)
        self.action_space = spaces.Box(-2, 2, (1,), np.float32)

    def observe(self):
        return math.cos(self.angle), math.sin(self.angle), self.speed

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.angle = self.np_random.uniform(-math.pi, math.pi)
        self.speed, self.time = self.np_random.uniform(-1, 1), 0
        return self.observe(), {}

    def step(self, action):
        torque, from_top = float(action[0]), (self.angle + math.pi) % math.tau - math.pi
        cost = from_top**2 + 0.1 * self.speed**2 + 0.001 * torque**2
        self.speed = min(max(self.speed + 0.75 * math.sin(self.angle) + 0.15 * torque, -8), 8)
        self.angle += 0.05 * self.speed
        self.time += 1
        return self.observe(), -cost, False, self.time == 200, {}


class CartPole(oarlock.CompiledEnv):
    def __init__(self):
        self.observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float32)
        self.action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.now = (self.draw(), self.draw(), self.draw(), self.draw())
        self.time = 0
        return self.now, {}

    def draw(self):
        return self.np_random.uniform(-0.05, 0.05)

    def step(self, action):
        x, speed, angle, spin = self.now
        cos, sin = math.cos(angle), math.sin(angle)
        push = (20 * action - 10 + 0.05 * spin**2 * sin) / 1.1
        turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        x, speed = x + 0.02 * speed, speed + 0.02 * (push - 0.05 * turn * cos / 1.1)
        angle, spin = angle + 0.02 * spin, spin + 0.02 * turn
        self.now, self.time = (x, speed, angle, spin), self.time + 1
        return self.now, 1.0, abs(x) > 2.4 or abs(angle) > math.pi / 15, self.time == 500, {}


class NumPyPendulum(EnvBatch):
    def __init__(self, copies):
        self.copies, self.team = copies, Team(("agent",), (3,), (ActionShape(1),))

    def observe(self):
        return Observation(np.array([np.cos(self.angle), np.sin(self.angle), self.speed]).T)

    def restart(self):
        self.angle, self.speed = self.rng.uniform(-1, 1, (2, self.copies)) * [[np.pi], [1]]
        self.time = 0
        return self.observe()

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        return self.restart()

    def step(self, action):
        torque, from_top = 2 * action[:, 0], (self.angle + np.pi) % math.tau - np.pi
        cost = from_top**2 + 0.1 * self.speed**2 + 0.001 * torque**2
        self.speed = (self.speed + 0.75 * np.sin(self.angle) + 0.15 * torque).clip(-8, 8)
        self.angle, self.time = self.angle + 0.05 * self.speed, self.time + 1
        final, ended = self.observe(), np.full(self.copies, self.time == 200)
        obs = self.restart() if self.time == 200 else final
        return Step(obs, -cost[:, None], np.zeros((self.copies, 1), bool), ended, final)
