"""A lone agent's distribution, in the shapes of PARL's A2C."""

import numpy as np
import paddle
from paddle import Tensor

from oarlock.algorithms.batch import by_agent
from oarlock.models.distributions import Distribution


class SingleAgent(Distribution):
    """Log-probabilities and entropies are [B]. Actions are arrays: integers [B] for one group of
    choices and [B, groups] for several, or floats [B, size]."""

    def log_prob(self, actions: Tensor) -> Tensor:
        counts = [n for span in self.head.spans for n in [span.choices] * span.length]
        actions = by_agent(actions, self.output.shape[0], len(counts), "actions")
        if paddle.in_dynamic_mode():  # compiled, one_hot checks the range
            taken, choices = actions.numpy()[:, np.array(counts, bool)], [n for n in counts if n]
            if not ((taken >= 0) & (taken < choices) & (taken == taken // 1)).all():
                raise ValueError(f"An action is out of range: there are {choices} choices.")
        return super().log_prob(actions).reshape([-1])

    def entropy(self) -> Tensor:
        return super().entropy().reshape([-1])

    def mode(self) -> np.ndarray:
        return self._array(super().mode())

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return self._array(super().sample(rng))

    def _array(self, actions: Tensor) -> np.ndarray:
        if self.head.all_discrete:
            actions = (actions.reshape([-1]) if actions.shape[1] == 1 else actions).astype("int64")
        return actions.numpy()
