"""A small contest that raises at any action that it forbids, and scripts that play it."""

import random
from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

LENGTH, CHOICES = 5, 3
HIDERS = ["Hider.A_0", "Hider.A_1"]
SEEN = spaces.Dict(
    {"action_mask": spaces.MultiBinary(CHOICES), "cue": spaces.Discrete(CHOICES, start=10)}
)
# The steps at which each agent acts. Both seekers are gone before the episode is.
PRESENT = {"seeker_0": range(4), "seeker_1": range(1, 3), HIDERS[0]: range(5), HIDERS[1]: range(2)}


class Guessing(ParallelEnv):
    """A seeker gets 1 for making the first hider's choice, and the hiders each lose what they get.

    Everybody sees the same cue, and the choice after it is forbidden. With ``whole``, all stay.
    """

    metadata: ClassVar = {"name": "guessing"}
    possible_agents: ClassVar = list(PRESENT)

    def __init__(self, whole=False, choices=CHOICES, render_mode=None):
        self.present = dict.fromkeys(PRESENT, range(LENGTH)) if whole else PRESENT
        self._actions = {x: spaces.Discrete(choices if x in HIDERS else CHOICES) for x in PRESENT}

    def observation_space(self, agent):
        return SEEN

    def action_space(self, agent):
        return self._actions[agent]

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.steps, self.agents = 0, [x for x, steps in self.present.items() if 0 in steps]
        return self._observe(self.agents), {}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        assert all(self.mask[action] for action in actions.values())
        self.last = actions
        found = {x: float(a == actions[HIDERS[0]]) for x, a in actions.items() if x not in HIDERS}
        rewards = {agent: found.get(agent, -sum(found.values())) for agent in actions}
        self.steps += 1
        self.agents = [x for x, steps in self.present.items() if self.steps in steps]
        seen, over = {*actions, *self.agents}, self.steps == LENGTH
        left = {agent: agent not in self.agents and not over for agent in seen}
        return self._observe(seen), rewards, left, dict.fromkeys(seen, over), {}

    def render(self):
        return np.full((8, 8, 3), 40 * self.steps, np.uint8)

    def _observe(self, agents):
        cue = int(self.rng.integers(CHOICES))
        self.mask = (np.arange(CHOICES) != (cue + 1) % CHOICES).astype(np.int8)
        return {agent: {"action_mask": self.mask, "cue": cue + 10} for agent in agents}


def follow(observation):
    assert SEEN.contains(observation)
    return observation["cue"] - 10


def shun(observation):
    return (follow(observation) + 2) % CHOICES


def waver(observation, agent, action_mask, rng):
    """Draws from its own generator, and from a global one."""
    assert agent in HIDERS and (action_mask == observation["action_mask"]).all()
    return np.flatnonzero(action_mask)[rng.integers(2) ^ random.getrandbits(1)]


def outside(observation):
    return CHOICES


def forbidden(observation):
    return (follow(observation) + 1) % CHOICES


def needy(observation, info):
    return 0


def broken(observation):
    return observation["nothing"]
