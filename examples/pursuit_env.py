"""Pursuit: two fast pursuers chase a slow evader across an open plane.

A plain PettingZoo env, which knows nothing of Oarlock. In a config:

    env: {id: "pursuit_env.py:Pursuit"}

Everyone moves at a fixed speed and only steers: -1 is hard right and 1 is hard left.
A distance d is observed as log(1 + d), and a bearing as a fraction of pi, positive to the left.

    pursuer  distance and bearing of the evader, the same of the other pursuer,
             and its own bearing as the evader sees it
    evader   distance and bearing of each pursuer, and the distance between the two
"""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from PIL import Image, ImageDraw

SPEEDS = np.array([1.0, 1.0, 0.5])
TURNING_RADIUS = 0.3
TIME_STEP = 0.4
EVADER = 2
COLOURS = ("#D55E00", "#E69F00", "#0072B2")


class Pursuit(ParallelEnv):
    metadata: ClassVar = {"name": "pursuit", "render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, max_steps: int = 100, render_mode: str | None = None) -> None:
        self.max_steps, self.render_mode = max_steps, render_mode
        self.possible_agents = ["pursuer_0", "pursuer_1", "evader"]
        self._observation_space = spaces.Box(-1, np.inf, (5,))
        self._action_space = spaces.Box(-1, 1, (1,))
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Box:
        return self._observation_space

    def action_space(self, agent: str) -> spaces.Box:
        return self._action_space

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.steps = 0
        self.position = self._rng.uniform(-2, 2, 3) + 1j * self._rng.uniform(-2, 2, 3)  # x + iy
        self.heading = self._rng.uniform(-np.pi, np.pi, 3)
        self.track = [self.position.copy()]
        return self._observe(*self._measure())

    def step(self, actions: dict[str, np.ndarray]) -> tuple[dict, dict, dict, dict, dict]:
        steering = np.clip([actions[agent][0] for agent in self.agents], -1, 1)
        arc = SPEEDS * TIME_STEP
        turn = steering * arc / TURNING_RADIUS
        # The chord of that arc: shorter than it, and half-way between the two headings.
        self.position += arc * np.sinc(turn / (2 * np.pi)) * np.exp(1j * (self.heading + turn / 2))
        self.heading += turn
        self.steps += 1
        self.track.append(self.position.copy())

        distance, bearing = self._measure()
        gap = np.log1p(distance[:EVADER, EVADER])
        pursuers = 0.05 * np.cos(bearing[:EVADER, EVADER]) - 0.1 * gap
        rewards = dict(zip(self.agents, [*pursuers, 0.1 * gap.mean()], strict=True))

        # Running out of time is a truncation: the chase would have gone on.
        out_of_time = self.steps >= self.max_steps
        terminations = dict.fromkeys(self.agents, False)
        truncations = dict.fromkeys(self.agents, out_of_time)
        observations, infos = self._observe(distance, bearing)
        # `oarlock eval` sums measures over an episode, so this one comes to the mean distance.
        infos["evader"]["measures"] = {"distance": self.distances().mean() / self.max_steps}
        if out_of_time:
            self.agents = []
        return observations, rewards, terminations, truncations, infos

    def render(self) -> np.ndarray:
        """The plane around the chase, with the last few steps as trails."""
        image = Image.new("RGB", (1200, 1200), "white")
        pen, centre = ImageDraw.Draw(image), np.mean(self.track[-8:])
        reach = max(2.5, 1.2 * np.abs(self.position - centre).max())  # keeps everyone in view

        def pixel(place: complex) -> tuple[float, float]:
            offset = 600 * (place - centre) / reach
            return 600 + offset.real, 600 - offset.imag

        for line in range(-int(reach) - 1, int(reach) + 2):  # a grid that stays with the ground
            x, y = pixel(np.round(centre) + line * (1 + 1j))
            pen.line([(x, 0), (x, 1200)], "#e4e4e4", 3)
            pen.line([(0, y), (1200, y)], "#e4e4e4", 3)
        dart = 0.05 * reach * np.exp([0, 2.5j, -2.5j])
        for agent, colour in enumerate(COLOURS):
            pen.line([pixel(each[agent]) for each in self.track[-6:]], colour, 4, "curve")
            corners = self.position[agent] + dart * np.exp(1j * self.heading[agent])
            pen.polygon([*map(pixel, corners)], colour)
        return np.asarray(image.reduce(3))

    def distances(self) -> np.ndarray:
        """How far each pursuer is from the evader."""
        return np.abs(self.position[:EVADER] - self.position[EVADER])

    def _measure(self) -> tuple[np.ndarray, np.ndarray]:
        """The distance and bearing [i, j] of agent j as agent i sees it."""
        seen = (self.position - self.position[:, None]) * np.exp(-1j * self.heading[:, None])
        return np.abs(seen), np.angle(seen)

    def _observe(self, distance: np.ndarray, bearing: np.ndarray) -> tuple[dict, dict]:
        far, side = np.log1p(distance), bearing / np.pi
        rows = [
            [far[me, EVADER], side[me, EVADER], far[me, mate], side[me, mate], side[EVADER, me]]
            for me, mate in ((0, 1), (1, 0))
        ]
        rows.append([far[EVADER, 0], side[EVADER, 0], far[EVADER, 1], side[EVADER, 1], far[0, 1]])
        infos = [{"distance": distance[0, EVADER]}, {"distance": distance[1, EVADER]}, {}]
        return (
            dict(zip(self.agents, np.array(rows, np.float32), strict=True)),
            dict(zip(self.agents, infos, strict=True)),
        )


def flee(observation: np.ndarray) -> np.ndarray:
    """A scripted evader: it turns away from both pursuers, and most from the nearer.

    Takes the evader's observation [..., 5] and gives its action [..., 1].
    """
    distance, bearing = np.expm1(observation[..., [0, 2]]), np.pi * observation[..., [1, 3]]
    away = -(np.exp(1j * bearing) / (distance + 1e-6)).sum(axis=-1, keepdims=True)
    sharpest_turn = SPEEDS[EVADER] * TIME_STEP / TURNING_RADIUS
    return np.clip(np.angle(away) / sharpest_turn, -1, 1).astype(np.float32)
