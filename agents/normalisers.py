"""Running statistics, by which observations and returns are standardised.

No constant here has a unit, so the results are the same in any units.
"""

from typing import Any

import numpy as np

from oarlock.backend.compiled import compiled
from oarlock.backend.plan import Plan
from oarlock.state import Names, Stateful

CLIP = 10.0  # in standard deviations
RESOLUTION = 1e-7  # of float32: a column that varies by less than this share is constant
_EVERYONE = np.zeros((0, 0), bool)


@compiled
def _update(
    obs: np.ndarray,
    present: np.ndarray,
    columns: np.ndarray,
    count: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
) -> None:
    added, shift, squares = np.zeros(mean.size), np.zeros(mean.size), np.zeros(mean.size)
    first, stop = (columns[0], columns[-1] + 1) if columns.size else (0, 0)
    for row in range(len(obs)):
        for column in range(max(first, 0), stop):
            weight = 1.0 if present.size == 0 or present[row, column] else 0.0
            offset = weight * (obs[row, column] - mean[column])
            added[column] += weight
            shift[column] += offset
            squares[column] += offset * offset
    for column in columns:
        if added[column]:
            total = count[column] + added[column]
            move = shift[column] / total
            spread = (count[column] * variance[column] + squares[column]) / total - move * move
            count[column], variance[column] = total, max(spread, 0.0)
            mean[column] += move


@compiled
def _scales(
    columns: np.ndarray, count: np.ndarray, mean: np.ndarray, variance: np.ndarray, epsilon: float
) -> np.ndarray:
    scale = np.ones(mean.size)
    for column in columns:
        varies = count[column] > 0 and variance[column] > (RESOLUTION * mean[column]) ** 2
        scale[column] = 1 / np.sqrt(variance[column] + epsilon) if varies or epsilon else 0
    return scale


@compiled
def _standardise(
    obs: np.ndarray,
    columns: np.ndarray,
    count: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    epsilon: np.ndarray,
    result: np.ndarray,
    first_column: int,
) -> None:
    limit = np.full(mean.size, np.inf)
    scale = _scales(columns, count, mean, variance, epsilon[0])  # a raw column's mean stays 0
    for column in columns:
        limit[column] = CLIP
    for row in range(len(obs)):
        for column in range(mean.size):
            value, most = (obs[row, column] - mean[column]) * scale[column], limit[column]
            result[row, first_column + column] = (
                most if value > most else -most if value < -most else value
            )


class Normaliser(Stateful):
    """The mean and variance of each of ``size`` columns, over all the rows given so far.

    The columns that are true in ``raw``, such as an image's, come out as they went in.
    ``epsilon`` is added to each variance. Without one, a column that has not varied gives zeros.
    """

    saved_fields: Names = ("count", "mean", "variance")
    not_saved: Names = ("raw", "epsilon", "_columns")

    def __init__(self, size: int, raw: np.ndarray | None = None, epsilon: float = 0.0) -> None:
        self.raw, self.epsilon = raw, float(epsilon)
        self._columns = np.arange(size) if raw is None else np.flatnonzero(~np.asarray(raw))
        self.count, self.mean, self.variance = np.zeros(size), np.zeros(size), np.ones(size)

    def update(self, obs: np.ndarray, present: np.ndarray | None = None) -> None:
        """Counts the entries of ``obs`` [rows, size] where ``present`` [rows, size] is true."""
        rows = self._rows(obs)
        present = _EVERYONE if present is None else np.ascontiguousarray(present, bool)
        if present.size and present.shape != rows.shape:
            raise ValueError(f"present is shaped {present.shape}, not {rows.shape}.")
        _update(rows, present, *self._statistics())

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        result = np.empty((rows := self._rows(obs)).shape, np.float32)
        _standardise(rows, *self._statistics(), np.array([self.epsilon]), result, 0)
        return result

    def add_to(self, plan: Plan, obs: Any, result: np.ndarray, first_column: int) -> None:
        """A call, as a step of a plan."""
        epsilon = np.array([self.epsilon])
        plan.add(_standardise, obs, *self._statistics(), epsilon, result, first_column)

    def add_update_to(self, plan: Plan, obs: np.ndarray) -> None:
        plan.add(_update, obs, _EVERYONE, *self._statistics())

    def _statistics(self) -> tuple[np.ndarray, ...]:
        return self._columns, self.count, self.mean, self.variance

    @property
    def scale(self) -> np.ndarray:
        """What each column is multiplied by, once its mean is taken off."""
        return _scales(*self._statistics(), self.epsilon)

    def _rows(self, obs: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(obs, np.float32)
        if rows.shape[1:] != self.mean.shape:
            raise ValueError(f"Observations must be [batch, {self.mean.size}], not {rows.shape}.")
        return rows


def power_sums(x: np.ndarray, alive: np.ndarray) -> np.ndarray:
    """[3, agents]: the count, sum and sum of squares of ``x`` [steps, copies, agents]."""
    present = x.astype(np.float64) * alive
    return np.array([part.sum(axis=(0, 1)) for part in (alive, present, present * present)])


def mean_and_deviation(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each agent, from ``power_sums``. Both are 0 for an agent with no values."""
    mean, square = sums[1:] / np.maximum(sums[0], 1)
    return mean.astype(np.float32), np.sqrt(np.maximum(square - mean * mean, 0)).astype(np.float32)


def in_deviations(x: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """``x / deviation``, and 0 where nothing has varied."""
    return x / np.where(deviation > 0, deviation, np.float32(np.inf))
