"""The action distributions of on-policy algorithms, from a policy's output.

Paddle's own Categorical.log_prob is wrong for logits, so these use log_softmax.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import functional

from oarlock import device
from oarlock.algorithms.batch import by_agent
from oarlock.envs.team import FORBIDDEN


class Categorical:
    """One choice from each group of logits. Actions are integers: [B], or [B, groups]."""

    def __init__(self, logits: Tensor, choices: Sequence[int], mask: Tensor | None = None) -> None:
        self.choices = list(choices)
        if mask is not None:
            logits = logits + (1 - mask) * FORBIDDEN
        if len(choices) == 1:
            self.log_probs = functional.log_softmax(logits)
        else:
            groups = logits.split(self.choices, axis=1)
            self.log_probs = paddle.concat([functional.log_softmax(g) for g in groups], axis=1)

    def log_prob(self, actions: Tensor) -> Tensor:
        rows = self.log_probs.shape[0]
        taken = by_agent(actions, rows, len(self.choices), "actions").numpy()
        if not ((taken >= 0) & (taken < np.array(self.choices)) & (taken == taken // 1)).all():
            raise ValueError(f"An action is out of range: there are {self.choices} choices.")
        return (self.log_probs * device.tensor(one_hot(taken, self.choices))).sum(axis=1)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(axis=1)

    def mode(self) -> np.ndarray:
        return self._best(self.log_probs.numpy())

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return self._best(self.log_probs.numpy() + rng.gumbel(size=tuple(self.log_probs.shape)))

    def _best(self, scores: np.ndarray) -> np.ndarray:
        groups = pairwise(accumulate(self.choices, initial=0))
        best = [scores[:, start:stop].argmax(axis=1) for start, stop in groups]
        return best[0] if len(best) == 1 else np.stack(best, axis=1)


class Gaussian:
    """Independent normals, from means and then log standard deviations. Actions are [B, size]."""

    def __init__(self, output: Tensor) -> None:
        self.mean, self.log_std = output.split(2, axis=1)

    def log_prob(self, actions: Tensor) -> Tensor:
        rows, size = self.mean.shape
        z = (by_agent(actions, rows, size, "actions") - self.mean) * (-self.log_std).exp()
        return (-0.5 * z * z - self.log_std - 0.5 * math.log(2 * math.pi)).sum(axis=1)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum(axis=1)

    def mode(self) -> np.ndarray:
        return self.mean.numpy()

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal(tuple(self.mean.shape), np.float32)
        return self.mean.numpy() + np.exp(self.log_std.numpy()) * noise


def one_hot(actions: np.ndarray, choices: Sequence[int]) -> np.ndarray:
    """[B, sum of choices] from the choices taken, [B] or [B, groups]."""
    taken = actions.reshape(len(actions), len(choices)).astype(np.int64)
    rows = np.zeros((len(taken), sum(choices)), np.float32)
    rows[np.arange(len(taken))[:, None], taken + np.array([0, *accumulate(choices[:-1])])] = 1
    return rows
