"""An agent whose memory counts its episode's steps, and envs that show if it loses count."""

from typing import ClassVar

import gymnasium
import numpy as np
import paddle
from gymnasium import spaces

from oarlock.agents import Agent, Learner
from oarlock.algorithms import Algorithm
from oarlock.config import Config
from oarlock.models import Model

LONGEST = 7


class Count(gymnasium.Env):
    """Shows nothing, and raises unless told the step's number. Episodes last 2 to 7 steps."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(LONGEST + 1)

    def __init__(self, render_mode=None):
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.length = 0, self.np_random.integers(2, LONGEST + 1)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        assert action == self.steps
        return np.zeros(1, np.float32), 1.0, bool(self.steps == self.length), False, {}

    def render(self):
        return np.full((8, 8, 3), 30 * self.steps, np.uint8)


class CountTogether(Count):
    """Pays each of two agents for the right number, and takes any."""

    observation_space = spaces.Tuple([Count.observation_space] * 2)
    action_space = spaces.Tuple([Count.action_space] * 2)

    def reset(self, **options):
        return (super().reset(**options)[0],) * 2, {}

    def step(self, action):
        obs, _, *rest = super().step(self.steps + 1)
        return (obs, obs), [float(each == self.steps) for each in action], *rest


class Numbers(Model):
    def __init__(self):
        super().__init__()
        self.choices = self.create_parameter([LONGEST + 1], is_bias=True)
        self.choices.set_value(np.arange(LONGEST + 1, dtype=np.float32))


class Counter(Agent):
    """A column of state for each agent. It starts at 1, so zeros are no initial state."""

    not_saved: ClassVar = ("state_slices",)

    def __init__(self, agents):
        super().__init__(Algorithm(Numbers()))
        self.state_slices = [slice(index, index + 1) for index in range(agents)]

    def initial_state(self, copies):
        return np.ones((copies, len(self.state_slices)), np.float32)

    def greedy_step(self, obs, state):
        misses = (state + 0 * obs).unsqueeze(2) - self.alg.model.choices
        return -misses.abs().flatten(1), state + 1

    def act(self, obs, state, *, explore):
        with self.acting():
            scores, after = self.greedy_step(*map(paddle.to_tensor, (obs.values, state)))
        return scores.numpy(), {"before": state, "after": (after := after.numpy())}, after


class Audit(Learner):
    """Learns nothing. Checks that no reset has written over what the agent noted."""

    def update(self, rollout):
        for each in rollout:
            np.testing.assert_array_equal(each.notes["after"], each.notes["before"] + 1)
        self.updates += 1
        return []


class CountingConfig(Config):
    def build_agent(self, team, seed, search=()):
        return Counter(len(team))

    def build_learner(self, agent, team, seed):
        return Audit(agent)
