"""The non-monotonic matrix game of QPLEX's paper (Wang et al. 2021, figure 2a).

Two agents choose once, and both get the payoff. The best is 8, but each agent's best choice is its
worst if the other strays. VDN and QMIX settle for 6; QPLEX finds 8:

oarlock train matrix_game.yaml
oarlock train matrix_game.yaml algorithm=qmix
"""

import gymnasium
from gymnasium import spaces

PAYOFFS = [[8, -12, -12], [-12, 6, 0], [-12, 0, 6]]


class MatrixGame(gymnasium.Env):
    observation_space = spaces.Tuple([spaces.Discrete(1)] * 2)
    action_space = spaces.Tuple([spaces.Discrete(3)] * 2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return (0, 0), {}

    def step(self, action):
        return (0, 0), float(PAYOFFS[action[0]][action[1]]), True, False, {}
