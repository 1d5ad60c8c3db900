"""Standardises replayed rewards, in a way that leaves the best policy as it was."""

from typing import Any

import numpy as np

from oarlock.state import Stateful

LARGEST = 10.0  # of a scaled reward


class RewardNormaliser(Stateful):
    """Divides rewards by their spread over all the batches so far. ``size`` is 1 for a team's one.

    Their mean is taken off too, but only until a termination is seen: from then on a constant would
    pay, or charge, for making an episode last.
    """

    _declared_state = "sums largest terminates"

    def __init__(self, size: int, gamma: float) -> None:
        self.gamma = gamma
        self.sums: np.ndarray = np.zeros((3, size))  # the count, the rewards and their squares
        self.largest, self.terminates = np.zeros(size), False

    def __call__(self, reward: np.ndarray, terminal: np.ndarray, **rest: Any) -> np.ndarray:
        """Takes a batch's fields, and gives its ``reward`` [rows, agents]."""
        reward = np.reshape(reward, (len(reward), -1)).astype(np.float64)
        counted: np.ndarray = np.ones(reward.shape)
        steps: Any = 1.0
        for name in rest.keys() & {"alive", "valid"}:
            counted *= np.reshape(rest[name], (len(reward), -1))
        if "horizon" in rest:  # the reward is a discounted sum
            horizon = np.asarray(rest["horizon"], np.float64)
            steps = horizon if self.gamma == 1 else (1 - self.gamma**horizon) / (1 - self.gamma)
        # Agents come first, since NumPy sums a short last axis slowly.
        each, counted = (
            x.T.reshape(len(self.largest), -1).copy() for x in (reward / steps * counted, counted)
        )
        self.sums += np.sum([counted, each, each * each], axis=2)
        self.largest = np.maximum(self.largest, np.abs(each).max(axis=1))
        self.terminates = self.terminates or bool(np.any(terminal))

        mean, square = self.sums[1:] / np.maximum(self.sums[0], 1)
        mean *= not self.terminates
        spread = np.sqrt(np.maximum(square - mean * mean, 0))
        scale = np.maximum(spread, (self.largest - np.abs(mean)) / LARGEST)
        return ((reward - mean * steps) / np.maximum(scale, 1e-6 * self.largest + 1e-30)).astype(
            np.float32
        )
