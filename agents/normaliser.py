"""Running standardisation of observations."""

import numpy as np

from oarlock.backend.compiled import compiled
from oarlock.state import Stateful

CLIP = 10.0  # in standard deviations
EPSILON = 1e-8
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
def _standardise(
    obs: np.ndarray, columns: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    result = np.empty(obs.shape, np.float32)
    scale, limit = np.ones(mean.size), np.full(mean.size, np.inf)  # a raw column's mean stays 0
    for column in columns:
        scale[column], limit[column] = 1 / np.sqrt(variance[column] + EPSILON), CLIP
    for row in range(len(obs)):
        for column in range(mean.size):
            value, most = (obs[row, column] - mean[column]) * scale[column], limit[column]
            result[row, column] = most if value > most else -most if value < -most else value
    return result


class Normaliser(Stateful):
    """The mean and variance of each of ``size`` columns, over all the rows given so far.

    The columns that are true in ``raw``, such as an image's, come out as they went in.
    """

    _declared_state = "count mean variance"
    not_saved = ("raw",)  # its state is arrays alone

    def __init__(self, size: int, raw: np.ndarray | None = None) -> None:
        self.raw = raw
        self._columns = np.arange(size) if raw is None else np.flatnonzero(~np.asarray(raw))
        self.count, self.mean, self.variance = np.zeros(size), np.zeros(size), np.ones(size)

    def update(self, obs: np.ndarray, present: np.ndarray | None = None) -> None:
        """Counts the entries of ``obs`` [rows, size] where ``present`` [rows, size] is true."""
        rows = self._rows(obs)
        present = _EVERYONE if present is None else np.ascontiguousarray(present, bool)
        if present.size and present.shape != rows.shape:
            raise ValueError(f"present is shaped {present.shape}, not {rows.shape}.")
        _update(rows, present, self._columns, self.count, self.mean, self.variance)

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        return _standardise(self._rows(obs), self._columns, self.mean, self.variance)

    def _rows(self, obs: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(obs, np.float32)
        if rows.shape[1:] != self.mean.shape:
            raise ValueError(f"Observations must be [batch, {self.mean.size}], not {rows.shape}.")
        return rows
