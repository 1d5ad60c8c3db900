"""The two-step game of Rashid et al. 2018, section 5."""

from typing import ClassVar

from gymnasium import spaces
from pettingzoo import ParallelEnv

PAYOFFS = {1: [[7, 7], [7, 7]], 2: [[0, 1], [1, 8]]}


class TwoStep(ParallelEnv):
    """The first agent's first action chooses the matrix game that both then play."""

    metadata: ClassVar = {"name": "two_step"}
    possible_agents: ClassVar = ["agent_0", "agent_1"]

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.game, self.agents = 0, [*self.possible_agents]
        return self._each(0), self._each({})

    def step(self, actions):
        first, second = (actions[agent] for agent in self.possible_agents)
        reward, over = PAYOFFS[self.game][first][second] if self.game else 0, self.game > 0
        self.game, self.agents = self.game or 1 + first, [] if over else self.agents
        return tuple(map(self._each, (self.game, reward, over, False, {})))

    def _each(self, value):
        return dict.fromkeys(self.possible_agents, value)
