"""Noise for exploring: one stream for each env copy, agent and dimension."""

import math

import numpy as np

from oarlock.backend.compiled import compiled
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


class Holding(Stateful):
    """Keeps each copy's random numbers for k steps, where the chance of k falls as 1 / k^2.

    Most choices then last one step, and a few last long enough to get somewhere (Dabney et al.
    2021, "Temporally-extended epsilon-greedy exploration").
    """

    saved_fields: Names = ("values", "steps_left")
    setting_fields: Names = ("longest",)

    def __init__(self, longest: int) -> None:
        self.longest = longest
        self.values: np.ndarray = np.zeros((0, 0))
        self.steps_left: np.ndarray = np.zeros(0, np.int64)

    def __call__(self, rng: np.random.Generator, fresh: np.ndarray) -> np.ndarray:
        """``fresh`` [copies, size] for the copies whose time is up, and the held for the rest."""
        if self.values.shape != fresh.shape:
            self.values, self.steps_left = np.zeros(fresh.shape), np.zeros(len(fresh), np.int64)
        _hold(self.values, self.steps_left, fresh, rng.zipf(2, len(fresh)), self.longest)
        return self.values.astype(fresh.dtype)

    def reset(self, ended: np.ndarray | None = None) -> None:
        if self.steps_left.size:
            self.steps_left[slice(None) if ended is None else np.asarray(ended, bool)] = 0


@compiled
def _hold(
    values: np.ndarray, steps_left: np.ndarray, fresh: np.ndarray, lengths: np.ndarray, longest: int
) -> None:
    for copy in range(len(values)):
        if steps_left[copy] == 0:
            steps_left[copy] = min(lengths[copy], longest)
            for column in range(values.shape[1]):
                values[copy, column] = fresh[copy, column]
        steps_left[copy] -= 1
