"""Running statistics, by which observations, rewards and returns are standardised."""

from typing import Any

import numpy as np

from oarlock.backend.compiled import compiled
from oarlock.state import Names, Stateful

CLIP = 10.0  # in standard deviations
LARGEST_REWARD = 10.0  # once it is scaled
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

    saved_fields: Names = ("count", "mean", "variance")
    not_saved: Names = ("raw", "_columns")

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


def power_sums(x: np.ndarray, alive: np.ndarray) -> np.ndarray:
    """[3, agents]: the count, sum and sum of squares of ``x`` [steps, copies, agents]."""
    present = x.astype(np.float64) * alive
    return np.array([part.sum(axis=(0, 1)) for part in (alive, present, present * present)])


def mean_and_deviation(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each agent, from ``power_sums``. They are 0 and 1 for an agent with no values."""
    mean, deviation = _moments(sums, centred=True)
    return mean.astype(np.float32), np.where(sums[0], deviation + 1e-8, 1).astype(np.float32)


def _moments(sums: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """The mean, or 0 if it is not ``centred``, and the root mean square distance from that."""
    mean, square = sums[1:] / np.maximum(sums[0], 1)
    mean = mean if centred else np.zeros_like(mean)
    return mean, np.sqrt(np.maximum(square - mean * mean, 0))


class RewardNormaliser(Stateful):
    """Divides rewards by their spread over all the batches so far. ``size`` is 1 for a team's one.

    Their mean is taken off too, but only until a termination is seen: from then on a constant would
    pay, or charge, for making an episode last.
    """

    saved_fields: Names = ("sums", "largest", "terminates")
    setting_fields: Names = ("gamma",)

    def __init__(self, size: int, gamma: float) -> None:
        self.gamma = gamma
        self.sums: np.ndarray = np.zeros((3, size))  # as `power_sums` gives them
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

        mean, spread = _moments(self.sums, centred=not self.terminates)
        scale = np.maximum(spread, (self.largest - np.abs(mean)) / LARGEST_REWARD)
        scale = np.maximum(scale, 1e-6 * self.largest + 1e-30)
        return ((reward - mean * steps) / scale).astype(np.float32)
