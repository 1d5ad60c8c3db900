"""Small envs with goals, a curriculum and an info."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Line(gymnasium.Env):
    """Steps of one along a line, to a goal. Its compute_reward takes no batch."""

    def __init__(self, ends=False, effort=0.0, length=6):
        self.ends, self.effort, self.length = ends, effort, length
        place = spaces.Box(-99, 99, (1,))
        self.observation_space = spaces.Dict(
            observation=place, achieved_goal=place, desired_goal=place
        )
        self.action_space = spaces.Discrete(3)

    def compute_reward(self, achieved, desired, info):
        return 0.0 if abs(achieved[0] - desired[0]) < 0.5 else -1.0

    def compute_terminated(self, achieved, desired, info):
        return self.ends and self.compute_reward(achieved, desired, info) == 0

    def observe(self):
        values = {"observation": self.time, "achieved_goal": self.place, "desired_goal": self.goal}
        return {name: np.float32([x]) for name, x in values.items()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.place, self.goal = 0, 0, int(self.np_random.choice([-3, -2, 2, 3]))
        return self.observe(), {}

    def step(self, action):
        self.time, self.place = self.time + 1, self.place + action - 1
        goals = [self.place], [self.goal], {}
        reward = self.compute_reward(*goals) - self.effort * abs(action - 1)
        info = {"is_success": self.place == self.goal}
        return (
            self.observe(),
            reward,
            self.compute_terminated(*goals),
            self.time >= self.length,
            info,
        )


class Wage(gymnasium.Env):
    """Pays its `wage` at each of five steps, and observes it."""

    observation_space, action_space = spaces.Box(-1e3, 1e3, (1,)), spaces.Box(0, 10, (1,))

    def __init__(self, wage=1.0, table=None):
        self.wage, self.table, self.crates = wage, table, 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.float32([self.wage]), {}

    def step(self, action):
        self.time += 1
        info = {"crates": len(range(self.crates)), "parts": {"time": self.time}, "name": "a"}
        info |= {"last": 7} if self.time == 5 else {}
        pay = self.wage if self.table is None else float(np.asarray(self.table)[0, 0])
        return np.float32([self.wage]), pay, False, self.time >= 5, info


class Dial(gymnasium.Env):
    """The best setting, from 0 to 200, is 100 plus the cue."""

    observation_space, action_space = spaces.Box(-50, 50, (1,)), spaces.Box(0, 200, (1,))

    def observe(self):
        self.cue = self.np_random.uniform(-50, 50)
        return np.float32([self.cue])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        reward, self.time = -abs(float(action[0]) - 100 - self.cue), self.time + 1
        return self.observe(), reward, False, self.time >= 4, {}


def too_low(obs, rng):
    return np.float32([np.clip(80 + obs[0] + 15 * rng.standard_normal(), 0, 200)])
