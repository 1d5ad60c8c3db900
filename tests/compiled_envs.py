"""Compiled envs, in the styles in which people write Gymnasium's."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from gymnasium import spaces

import oarlock

MOVES = {0: np.array([1, 0]), 1: np.array([0, 1]), 2: np.array([-1, 0]), 3: np.array([0, -1])}


@dataclass
class Prices:
    sale: float = 50.0
    order: int = 30


class Shop(oarlock.CompiledEnv):
    """Lists, options in an object, flags that choose a path, and an info."""

    def __init__(self, discrete=False, demand=100.0):
        self.discrete, self.demand, self.prices = discrete, demand, Prices()
        self.observation_space = spaces.Box(0, 2e4, (3,), np.float32)
        self.action_space = spaces.Discrete(11) if discrete else spaces.Box(0, 250, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.shelf, self.coming, self.debt = 0, 100, [100, 100], 0
        return np.float32([self.shelf, *self.coming]), {}

    def step(self, action):
        order = 25.0 * action if self.discrete else float(action[0])
        demand = self.np_random.poisson(self.demand)
        sold = min(self.shelf, demand)
        self.shelf += self.coming.pop(0) - sold
        self.coming.append(order)
        if self.day == 45:  # later than a trial lasts
            self.debt += 0.5
        self.day += 1
        reward = self.prices.sale * sold - self.prices.order * order - self.debt
        info = {"sold": sold, "note": "fine", "measures": {"lost": demand - sold}}
        return [self.shelf, *self.coming], reward, False, self.day >= 50, info


class Kind(IntEnum):
    FLOOR = 0
    WALL = 1


def manhattan(one, other, weight=1):
    return weight * np.abs(one - other).sum()


class Room(oarlock.CompiledEnv):
    """Arrays that are replaced and shared between names, a Dict observation, and masks."""

    size = 4

    def __init__(self):
        place = spaces.Box(0, self.size - 1, (2,), np.int64)
        self.observation_space = spaces.Dict(at=place, last=place, door=spaces.Discrete(3, start=1))
        self.action_space, self.render_mode, self.at = spaces.Discrete(4), None, None

    @property
    def distance(self):
        return manhattan(self.at, self.goal)

    def _get_obs(self):
        return {"door": self.door, "at": self.at, "last": self.last}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        grid = np.zeros((self.size, self.size), dtype=int)
        self.grid = grid
        grid[1, 1] = Kind.WALL
        self.at, self.last = self.np_random.choice([0, 2, 3], 2, replace=False), np.zeros(2, int)
        self.goal = np.array([3, 3])
        self.door, self.start = self.np_random.choice([1, 2, 3], p=[0.5, 0.3, 0.2]), (0, 0)
        return self._get_obs(), {}

    def step(self, action):
        before = self.at
        self.at = np.clip(self.at + MOVES[action], 0, self.size - 1)
        self.last = before
        self.start = (self.start[1], int(before[0]))
        if self.render_mode == "human":
            print(f"at {self.at!r:>9}", end="")
        info = {}
        info["is_success"] = arrived = self.distance == 0
        reward = manhattan(before, self.goal) - self.distance + 0.1 * sum(self.start)
        return self._get_obs(), reward, arrived, False, info

    def action_masks(self):
        places = [np.clip(self.at + MOVES[move], 0, self.size - 1) for move in range(4)]
        return [self.grid[place[0], place[1]] != Kind.WALL for place in places]


class Race(oarlock.CompiledEnv):
    """A team whose runners finish one by one, with a global state."""

    def __init__(self, runners=3):
        self.observation_space = spaces.Tuple([spaces.Box(0, 9, (2,))] * runners)
        self.action_space = spaces.Tuple([spaces.Discrete(3)] * runners)
        self.places = np.zeros(runners)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.places[:] = self.np_random.random(len(self.places))
        return [(x, math.sqrt(x)) for x in self.places], {}

    def step(self, actions):
        paid = np.zeros(len(actions))
        for runner, action in enumerate(actions):
            if self.places[runner] < 5:
                self.places[runner] += action
                paid[runner] = action - 1.5
        return [(x, math.sqrt(x)) for x in self.places], paid, self.places >= 5, False, {}

    def action_masks(self):
        return [(x < 3, True, True) for x in self.places]

    def state(self):
        return self.places * 2


class Nim(oarlock.CompiledGame):
    """Whoever takes the last of a heap wins. Taking three earns another move."""

    def __init__(self):
        self.observation_space, self.action_space = spaces.Discrete(12), spaces.Discrete(3)

    def reset(self):
        self.heap, self.mover = self.np_random.integers(5, 12), self.np_random.integers(0, 2)

    def step(self, action):
        self.heap -= action + 1
        if self.heap == 0:
            return (1, -1) if self.mover == 0 else (-1, 1), True
        self.mover = self.mover if action == 2 else 1 - self.mover
        return (0, 0), False

    def observe(self, player):
        return self.heap

    def action_masks(self):
        return np.arange(3) < self.heap


class Odd(oarlock.CompiledEnv):
    """Python that numba would get wrong, or refuse. Step 45 is later than a trial lasts."""

    def __init__(self):
        self.observation_space = spaces.Box(-np.inf, np.inf, (8,))
        self.action_space, self.rates, self.wind = spaces.Discrete(2), {"a": 2}, None
        self.days, self.walls, self.goal = np.arange(90.0).reshape(9, 10), [(1, 1), (3, 0)], [2, 1]
        self.days.flags.writeable = False

    def reset(self, seed=None, options=None, start=3):
        self.time, self.score, self.stock, self.at = 0, start, [0, 0], [0, 0]
        return np.zeros(8), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time, pay, info = self.time + 1, [0, 0], {"measures": {"steps": 1}}
        self.at = [self.np_random.integers(4), action]
        match self.time:
            case 45:
                self.score += 0.5
                self.stock[0] += 0.25
                pay[1] = 0.125
        drawn = self.days[self.np_random.integers(0, 9)][self.time % 10]
        noise = self.np_random.uniform(low=np.zeros(2), high=np.array([1, 5]))
        flags = self.at == self.goal, tuple(self.at) in self.walls
        obs = [self.score, self.stock[0], drawn, *noise, *flags, self.days[tuple(self.at)]]
        reward = pay[1] + self.rates.get("a", 0) ** action + (self.wind if self.wind else 0)
        return obs, reward, False, self.time == 50, info


class Faulty(oarlock.CompiledEnv):
    """Goes wrong in one way at one step, which is later than a trial lasts."""

    def __init__(self, fault=0, at=45):
        self.fault, self.at, self.table = fault, at, np.ones(3)
        self.observation_space, self.action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.time = 0
        return (0.0,), {}

    def one(self):
        return self.time / self.time

    def step(self, action):
        self.time += 1
        fault = self.fault * (self.time == self.at)
        self.table[3 * (fault == 1)] = self.one()
        seen = self.table[np.array([0, 7 * (fault == 2)])].sum()
        reward = 1 / (fault != 3)
        if fault == 4:
            raise KeyError(f"broken at {self.time}")
        return (np.nan if fault == 5 else seen,), np.inf if fault == 6 else reward, False, False, {}
