"""Takes the units and any constant out of rewards, without changing which policy is best.

A constant c is taken off each reward, and off every reward that a termination forgoes, so a last
step loses c / (1 - gamma). Every value then falls by that same amount (Naik et al. 2024, "Reward
centering"). The c that is used makes the mean of the result zero.
"""

from typing import Any

import numpy as np

from oarlock.backend.compiled import compiled
from oarlock.backend.plan import Plan
from oarlock.state import Names, Stateful

LARGEST_REWARD = 10.0  # once it is scaled
_NONE = np.zeros((0, 0), np.float32)


def steps_paid(terminated: np.ndarray, gamma: float) -> np.ndarray:
    """How many times each step loses the constant."""
    return np.where(terminated, 1 / (1 - gamma), 1.0)


@compiled
def _normalised(
    reward: np.ndarray,
    terminal: np.ndarray,
    counted: np.ndarray,
    horizon: np.ndarray,
    settings: np.ndarray,
    sums: np.ndarray,
    end_sums: np.ndarray,
    largest: np.ndarray,
    result: np.ndarray,
) -> None:
    gamma, is_centred, spread_wanted = settings[0], settings[1] > 0, np.float32(settings[2])
    (rows, agents), size = reward.shape, largest.size
    steps = np.ones(rows)  # the discounts of the rewards that a row sums
    for row in range(len(horizon)):
        n = np.float64(horizon[row, 0])
        steps[row] = n if gamma == 1 else (1 - gamma ** int(n)) / (1 - gamma)
    forever = 1 / (1 - gamma) if is_centred and gamma < 1 else 0.0

    added = np.zeros((6, size))
    for row in range(rows):
        for agent in range(agents):
            if counted.size == 0 or counted[row, agent]:
                each, own = reward[row, agent] / steps[row], agent % size
                added[0, own] += 1
                added[1, own] += each
                added[2, own] += each * each
                largest[own] = max(largest[own], abs(each))
                if terminal[row, agent] and forever:
                    paid = forever / steps[row]
                    added[3, own] += paid - 1
                    added[4, own] += paid * paid - 1
                    added[5, own] += each * (paid - 1)

    centres, scales = np.zeros(size), np.zeros(size)
    for own in range(size):
        for power in range(3):
            sums[power, own] += added[power, own]
            end_sums[power, own] += added[3 + power, own]
        count, total = max(sums[0, own], 1), sums[1, own]
        centres[own] = centre = total / (count + end_sums[0, own]) if is_centred else 0.0
        squares = sums[2, own] - 2 * centre * (total + end_sums[2, own])
        squares += centre * centre * (count + end_sums[1, own])
        farthest = largest[own] - abs(centre)
        if end_sums[0, own] > 0:
            farthest = max(farthest, abs(centre) * forever)
        spread = max(np.sqrt(max(squares, 0) / count), farthest / LARGEST_REWARD)
        scales[own] = max(spread, 1e-6 * largest[own] + 1e-30)

    for row in range(rows):
        for agent in range(agents):
            paid, own = forever if terminal[row, agent] else steps[row], agent % size
            scaled = np.float32((reward[row, agent] - centres[own] * paid) / scales[own])
            result[row, agent] = scaled * spread_wanted


class RewardNormaliser(Stateful):
    """Centres and scales a replay's rewards, by all the batches so far. ``size`` is 1 for a team's.

    They are divided by their standard deviation, or by a tenth of the largest if that is more, and
    multiplied by ``spread``.
    """

    saved_fields: Names = ("sums", "end_sums", "largest", "terminates", "spread")
    setting_fields: Names = ("gamma",)

    def __init__(self, size: int, gamma: float) -> None:
        self.gamma = gamma
        self.sums: np.ndarray = np.zeros((3, size))  # the count, the sum and the sum of squares
        self.end_sums: np.ndarray | None = None  # what terminations add to those of the centring
        self.largest = np.zeros(size)
        #: Whether centring is off. With no discount, no constant makes up for a termination.
        #: Set once an episode terminates with gamma 1, where centring would change the best policy.
        self.terminates = False
        #: The standard deviation of the normalised rewards. It keeps the values near 1.
        self.spread = max(1 - gamma, 0.01) ** 0.5

    def __call__(self, reward: np.ndarray, terminal: np.ndarray, **rest: Any) -> np.ndarray:
        """Takes a batch's fields, and gives its ``reward`` [rows, agents]."""
        reward, counted = _columns(reward, len(reward)), _NONE
        terminal = _columns(terminal, len(reward))
        if terminal.shape != reward.shape:
            raise ValueError(f"terminal must be shaped {reward.shape}, not {terminal.shape}.")
        for name in ("alive", "valid"):
            if name in rest:
                so_far = counted if counted.size else np.ones_like(reward)
                counted = so_far * _columns(rest[name], len(reward))
        horizon = _columns(rest["horizon"], len(reward)) if "horizon" in rest else _NONE
        if self.end_sums is None:
            self.end_sums = np.zeros_like(self.sums)
        self.terminates = self.terminates or (self.gamma == 1 and bool(terminal.any()))
        result = np.empty(reward.shape, np.float32)
        _normalised(reward, terminal, counted, horizon, *self._statistics(), result)
        return result

    @property
    def can_be_planned(self) -> bool:
        return self.gamma < 1 and self.end_sums is not None

    def add_to(
        self, plan: Plan, reward: np.ndarray, terminal: np.ndarray, horizon: np.ndarray | None
    ) -> None:
        """A call, as a step of a plan, which overwrites ``reward``."""
        fields = reward, terminal, _NONE, _NONE if horizon is None else horizon
        plan.add(_normalised, *fields, *self._statistics(), reward)

    def _statistics(self) -> tuple[Any, ...]:
        settings = np.array([self.gamma, not self.terminates, self.spread], np.float64)
        return settings, self.sums, self.end_sums, self.largest


def _columns(x: np.ndarray, rows: int) -> np.ndarray:
    return np.ascontiguousarray(x, np.float32).reshape(rows, -1)
