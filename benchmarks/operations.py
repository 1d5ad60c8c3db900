"""Six operations tasks in their own units, each with a script that plays it well.

With `discrete`, the one action is cut into evenly spaced levels.
"""

import gymnasium
import numpy as np
from gymnasium import spaces


class Task(gymnasium.Env):
    """A subclass gives `start`, `advance`, `observe` and `rule`, in terms of one real action."""

    low, high, levels, steps, observed = 0.0, 1.0, 5, 100, 1

    def __init__(self, discrete=False):
        self.choices = np.linspace(self.low, self.high, self.levels) if discrete else None
        self.observation_space = spaces.Box(-np.inf, np.inf, (self.observed,), np.float32)
        self.action_space = (
            spaces.Discrete(self.levels) if discrete else spaces.Box(self.low, self.high, (1,))
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.failed = 0, False
        self.start()
        return np.float32(self.observe()), {}

    def step(self, action):
        reward = self.advance(float(action[0] if self.choices is None else self.choices[action]))
        self.time += 1
        return np.float32(self.observe()), reward, self.failed, self.time >= self.steps, {}

    def script(self):
        wanted = np.clip(self.rule(), self.low, self.high)
        return np.float32([wanted]) if self.choices is None else abs(self.choices - wanted).argmin()


class Arbitrage(Task):
    """Pumped storage buys and sells power at an hourly price. Joules and watts; euros."""

    low, high, levels, steps, observed = -3e8, 3e8, 3, 120, 3
    capacity = 5 * 3600 * 3e8

    def start(self):
        self.stored, self.surprise = 0.0, 0.0

    def price(self):
        return 90 - 45 * np.cos(2 * np.pi * (self.time - 3) / 24) + self.surprise

    def observe(self):
        return self.stored, self.price(), self.time % 24

    def advance(self, watts):
        joules = np.clip(3600 * watts, -self.stored, self.capacity - self.stored)
        cost = self.price() * joules / 3.6e9 * (1.12 if joules > 0 else 0.88)
        self.stored += joules
        self.surprise = 0.6 * self.surprise + self.np_random.normal(0, 7)
        return -cost

    def rule(self):
        hour = self.time % 24
        return self.high * ((1 <= hour <= 5) - (13 <= hour <= 17))


class Stock(Task):
    """A wholesaler's daily order comes after three days. Cases; yen, always in the millions."""

    low, high, levels, steps, observed = 0.0, 4000.0, 9, 70, 4

    def start(self):
        self.shelf, self.coming = 1500.0, [1500.0] * 3

    def observe(self):
        return self.shelf, *self.coming

    def advance(self, order):
        demand = max(self.np_random.normal(1500, 200), 0)
        sold = min(self.shelf, demand)
        left = min(self.shelf - sold, 12_000)
        self.shelf, self.coming = left + self.coming[0], [*self.coming[1:], order]
        return 5200 * sold - 3300 * order - 260 * left - 900 * (demand - sold)

    def rule(self):
        return min(7900 - self.shelf - sum(self.coming), 1600)


class Heating(Task):
    """A building is kept near 294 K all day. Kelvins and watts; a fixed fee, and dollars."""

    low, high, levels, steps, observed = 0.0, 60_000.0, 7, 96, 2

    def start(self):
        self.inside, self.weather = self.np_random.uniform(289, 297), self.np_random.normal(0, 3)

    def outside(self):
        return 276 + self.weather - 5 * np.cos(2 * np.pi * self.time / 96)

    def observe(self):
        return self.inside, self.outside()

    def advance(self, watts):
        self.inside += (watts - 1200 * (self.inside - self.outside())) / 30_000
        self.inside += self.np_random.normal(0, 0.05)
        return -5000 - 4e-5 * watts - 2 * abs(self.inside - 294)

    def rule(self):
        return 1200 * (self.inside - self.outside()) + 30_000 * (294 - self.inside)


class Dosing(Task):
    """A drug is dosed into its window, and an overdose ends the course. Moles; millionths."""

    low, high, levels, steps, observed = 0.0, 4e-6, 9, 60, 2

    def start(self):
        self.gut = self.blood = 0.0

    def observe(self):
        return self.gut, self.blood

    def advance(self, dose):
        absorbed = 0.5 * (self.gut + dose)
        self.gut += dose - absorbed
        self.blood = self.np_random.uniform(0.78, 0.82) * self.blood + absorbed
        self.failed = bool(self.blood > 1.05e-5)
        return 1e-6 * np.exp(-(((self.blood - 6e-6) / 1.5e-6) ** 2))

    def rule(self):
        return 1.2e-6 + (1.2e-6 - self.gut) + (6e-6 - self.blood)


class Servers(Task):
    """Servers are rented for a load that swings, and a queue is fined. Requests; cents."""

    low, high, levels, steps, observed = 0.0, 200.0, 11, 144, 3

    def start(self):
        self.queue, self.phase = 0.0, self.np_random.uniform(0, 2 * np.pi)

    def load(self, ahead=0):
        return 9e5 + 6e5 * np.sin(self.phase + 2 * np.pi * (self.time + ahead) / 72)

    def observe(self):
        return self.queue, self.load(), self.load() - self.load(-1)

    def advance(self, servers):
        arrived = self.load() * self.np_random.uniform(0.9, 1.1)
        self.queue = min(max(self.queue + arrived - 1e4 * servers, 0), 5e6)
        return -0.9 * servers - 1e-4 * self.queue

    def rule(self):
        return (self.queue + self.load()) / 1e4


class Fishery(Task):
    """A yearly quota is set on a stock that can collapse. Tonnes; thousands of millions."""

    low, high, levels, steps, observed = 0.0, 400_000.0, 9, 80, 1

    def start(self):
        self.fish = self.np_random.uniform(5e5, 1.8e6)

    def observe(self):
        return (self.fish,)

    def advance(self, quota):
        caught = min(quota, self.fish)
        self.fish -= caught
        self.fish += self.np_random.normal(0.3, 0.05) * self.fish * (1 - self.fish / 2e6)
        self.failed = bool(self.fish < 1e5)
        return 2e4 * caught

    def rule(self):
        return self.fish - 1e6
