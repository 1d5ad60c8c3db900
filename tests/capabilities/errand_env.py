"""One small env that needs every capability at once, and raises at any action that it forbids."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

LENGTH, CHOICES = 7, 3
DIAL_AND_BUTTON = spaces.Tuple([spaces.Box(2, 5, (1,)), spaces.Discrete(CHOICES)])


class Errand(ParallelEnv):
    """``host`` stays, ``guest`` is there for steps 2 to 4, and ``ghost`` never comes.

    The first two see a picture beside a vector, channels last and first, and have a mask.
    """

    metadata: ClassVar = {"name": "errand"}

    def __init__(self, team=True, dial=True, render_mode=None):
        self.dialling = ["host"] * dial
        self.possible_agents = ["host", "guest", "ghost"] if team else ["host"]
        self._spaces = {name: self._space(name) for name in self.possible_agents}

    def observation_space(self, agent):
        return self._spaces[agent]

    def action_space(self, agent):
        return DIAL_AND_BUTTON if agent in self.dialling else DIAL_AND_BUTTON[1]

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.steps, self.agents = 0, ["host"]
        return self._observe(self.agents), {"host": {}}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        seen = self.agents + self.possible_agents[1:2] * (self.steps == 1)
        rewards = dict.fromkeys(seen, 0.0)
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action)
            dial, button = action if agent in self.dialling else ([0], action)
            assert button != self.forbidden
            rewards[agent] = float(dial[0] + button)
        self.steps += 1
        left = {agent: agent == "guest" and self.steps == 5 for agent in seen}
        cut = dict.fromkeys(seen, self.steps == LENGTH)
        self.agents = [agent for agent in seen if not (left[agent] or cut[agent])]
        return self._observe(seen), rewards, left, cut, {agent: {} for agent in seen}

    def render(self):
        return np.full((8, 8, 3), 30 * self.steps, np.uint8)

    def _space(self, agent):
        level = spaces.Box(90, 110, (2,))
        if agent == "ghost":
            return level
        picture = spaces.Box(0, 255, (10, 12, 3) if agent == "host" else (1, 10, 10), np.uint8)
        mask = spaces.MultiBinary(CHOICES)
        return spaces.Dict({"action_mask": mask, "camera": picture, "level": level})

    def _observe(self, agents):
        self.forbidden = self.rng.integers(CHOICES)
        return {
            agent: {
                "action_mask": (np.arange(CHOICES) != self.forbidden).astype(np.int8),
                "camera": self.rng.integers(0, 256, self._spaces[agent]["camera"].shape, np.uint8),
                "level": self.rng.uniform(90, 110, 2).astype(np.float32),
            }
            for agent in agents
        }
