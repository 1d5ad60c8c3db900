"""Noise for continuous actions: one stream for each env copy, agent and dimension."""

import math

import numpy as np

from oarlock.state import Names, Stateful


class GaussianNoise(Stateful):
    """White noise with standard deviation ``sigma``, on actions that range over [-1, 1]."""

    setting_fields: Names = ("sigma",)

    def __init__(self, sigma: float = 0.1) -> None:
        self.sigma = sigma

    def __call__(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """The next noise, shaped [copies, action_size]."""
        return self.sigma * rng.standard_normal(shape, np.float32)

    def reset(self, ended: np.ndarray | None = None) -> None:
        """Forgets the past of the copies whose episode ended; None means all."""


class OUNoise(GaussianNoise):
    """The Ornstein-Uhlenbeck process x += -theta x dt + sigma sqrt(dt) N(0, 1), from x = 0."""

    saved_fields: Names = ("position",)
    setting_fields: Names = ("theta", "dt")

    def __init__(self, sigma: float = 0.2, theta: float = 0.15, dt: float = 1.0) -> None:
        if not (dt > 0 and 0 <= theta * dt <= 1):
            raise ValueError(f"OU noise needs dt > 0 and theta * dt in [0, 1], not {theta} * {dt}.")
        super().__init__(sigma)
        self.theta, self.dt = theta, dt
        self.position = np.zeros((0, 0), np.float32)

    def __call__(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        if self.position.shape != shape:
            self.position = np.zeros(shape, np.float32)
        kick = math.sqrt(self.dt) * super().__call__(rng, shape)
        self.position = (1 - self.theta * self.dt) * self.position + kick
        return self.position.copy()

    def reset(self, ended: np.ndarray | None = None) -> None:
        if self.position.size:
            self.position[slice(None) if ended is None else np.asarray(ended, bool)] = 0
