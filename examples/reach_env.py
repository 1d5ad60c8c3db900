"""A small task from pixels: steer a red square onto a green one."""

from typing import Any

import gymnasium
import numpy as np

SIDE, SQUARE, SPEED, STEPS = 22, 3, 2.0, 20  # pixels, and the length of an episode


class Reach(gymnasium.Env):
    """Each step pays minus the distance between the squares, as a share of the picture's side."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = gymnasium.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.player, self.target = self.np_random.uniform(0, SIDE - SQUARE, (2, 2))
        self.steps = 0
        return self._picture(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.player = np.clip(self.player + SPEED * action, 0, SIDE - SQUARE)
        self.steps += 1
        distance = float(np.linalg.norm(self.player - self.target))
        info = {"is_success": distance < SQUARE}
        return self._picture(), -distance / SIDE, False, self.steps >= STEPS, info

    def render(self) -> np.ndarray:
        return self._picture().repeat(12, axis=0).repeat(12, axis=1)

    def _picture(self) -> np.ndarray:
        picture = np.zeros((SIDE, SIDE, 3), np.uint8)
        for colour, (row, column) in enumerate(np.rint([self.player, self.target]).astype(int)):
            picture[row : row + SQUARE, column : column + SQUARE, colour] = 255
        return picture
