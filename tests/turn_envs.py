"""Small games of turns, and one of simultaneous moves with a cycle."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Chaos(AECEnv):
    """Anyone may move next, be paid or drop out. It keeps a record of what each move earned.

    An observation is the game's seed, the agent and the count of its moves so far.
    """

    metadata = {"name": "chaos"}  # noqa: RUF012

    def __init__(self, players=3, length=12, cut=False, ledger=None, stuck=False):
        self.possible_agents = [f"p{index}" for index in range(players)]
        self.length, self.cut, self.stuck = length, cut, stuck
        self.ledger = {} if ledger is None else ledger

    def observation_space(self, agent):
        mask = spaces.Box(0, 1, (3,), np.int8)
        return spaces.Dict({"observation": spaces.Box(0, 1e7, (3,)), "action_mask": mask})

    def action_space(self, agent):
        return spaces.Discrete(3)

    def observe(self, agent):
        seen = np.float32([self.game, self.possible_agents.index(agent), self.moves[agent]])
        allowed = (np.arange(3) != self.moves[agent] % 3) & (not self.stuck)
        return {"observation": seen, "action_mask": allowed.astype(np.int8)}

    def reset(self, seed=None, options=None):
        self.rng, self.game, self.time = np.random.default_rng(seed), (seed or 0) % 10**7, 0
        self.agents = list(self.possible_agents)
        self.moves, self.rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self._cumulative_rewards, self.infos = dict(self.rewards), {x: {} for x in self.agents}
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "12")
        self.agent_selection = self.agents[self.rng.integers(len(self.agents))]

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        assert action != self.moves[mover] % 3, "a forbidden move"
        self._cumulative_rewards[mover], self.time = 0, self.time + 1
        self.moves[mover] += 1
        for agent in self.agents:
            self.rewards[agent] = paid = int(self.rng.integers(-9, 9) * (self.rng.random() < 0.5))
            move = self.game, self.possible_agents.index(agent), max(self.moves[agent] - 1, 0)
            self.ledger[move] = self.ledger.get(move, 0) + paid
            if self.time >= self.length or self.rng.random() < 0.5 / self.length:
                (self.truncations if self.cut else self.terminations)[agent] = True
        self._accumulate_rewards()
        staying = [x for x in self.agents if not (self.terminations[x] or self.truncations[x])]
        self.agent_selection = staying[self.rng.integers(len(staying))] if staying else mover
        self._deads_step_first()


class Nim(AECEnv):
    """Take one or two from the pile. Whoever takes the last wins, so leave a multiple of three."""

    metadata = {"name": "nim"}  # noqa: RUF012
    possible_agents = ["first", "second"]  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Discrete(8)

    def action_space(self, agent):
        return spaces.Discrete(2, start=1)

    def observe(self, agent):
        return self.pile

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "first"
        self.pile = int(np.random.default_rng(seed).integers(4, 8))
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "12")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "12")
        self.infos = {agent: {"action_mask": np.int8([1, 1])} for agent in self.agents}

    def step(self, action):
        mover, self.pile = self.agent_selection, self.pile - action
        self.agent_selection = other = self.agents[1 - self.agents.index(mover)]
        self.infos[other] = {"action_mask": np.int8([1, self.pile > 1])}
        if self.pile == 0:
            self.rewards, self.terminations = (
                {mover: 1, other: -1},
                dict.fromkeys(self.agents, True),
            )


def takes_two(obs):
    return 2


#: What the row earns against the column. The equilibrium is 1/4, 1/2 and 1/4.
PAYOFFS = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]])


class BiasedRockPaperScissors(ParallelEnv):
    metadata = {"name": "rps"}  # noqa: RUF012
    possible_agents = ["player_0", "player_1"]  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        paid, names, self.agents = PAYOFFS[tuple(actions.values())], self.agents, []
        ended = dict.fromkeys(names, True)
        return dict.fromkeys(names, 0), dict(zip(names, (paid, -paid), strict=True)), ended, {}, {}
