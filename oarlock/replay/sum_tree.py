"""A tree of sums, to draw indices in proportion to their values."""

from typing import Any

import numpy as np

from oarlock.backend.compiled import compiled
from oarlock.state import Stateful

# Eight float64 children fill one cache line, and a million leaves need seven levels, not twenty.
BRANCHES = 8


@compiled
def _set(
    nodes: np.ndarray, starts: np.ndarray, size: int, indices: np.ndarray, values: np.ndarray
) -> bool:
    """False, with nothing changed, if an index or a value is out of range."""
    for item in range(indices.size):
        if not (0 <= indices[item] < size and 0 <= values[item] < np.inf):
            return False
    places = indices.copy()
    for item in range(places.size):
        nodes[starts[-1] + places[item]] = values[item]
    # Parents are summed afresh: adding differences would drift, badly after a huge value.
    for level in range(starts.size - 1, 0, -1):
        for item in range(places.size):
            places[item] //= BRANCHES
            first, total = starts[level] + BRANCHES * places[item], 0.0
            for child in range(BRANCHES):
                total += nodes[first + child]
            nodes[starts[level - 1] + places[item]] = total
    return True


@compiled
def _find(nodes: np.ndarray, starts: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """For each mass, the first index at which the cumulative sum exceeds it."""
    places, left = np.zeros(masses.size, np.int64), masses.copy()
    for level in range(1, starts.size):  # level by level, so that the cache misses overlap
        for item in range(masses.size):
            first, chosen, before, total = starts[level] + BRANCHES * places[item], 0, 0.0, 0.0
            for child in range(BRANCHES):
                # The last child that starts at or before the mass; never an empty one, even when
                # rounding carries the mass past the end.
                taken = (nodes[first + child] > 0) & (total <= left[item])
                chosen, before = (child, total) if taken else (chosen, before)
                total += nodes[first + child]
            places[item] = BRANCHES * places[item] + chosen
            left[item] -= before
    return places


@compiled
def _draw(
    nodes: np.ndarray, starts: np.ndarray, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    places = _find(nodes, starts, (np.arange(chances.size) + chances) * (nodes[0] / chances.size))
    return places, nodes[starts[-1] + places]


class SumTree(Stateful):
    """``size`` values, zero at first."""

    def __init__(self, size: int) -> None:
        self.size = size
        widths: list[int] = []  # leaves first, each level padded to a multiple of BRANCHES
        while size > 1 or not widths:
            size = -(-size // BRANCHES)
            widths.append(size * BRANCHES)
        self._starts = np.cumsum([0, BRANCHES, *widths[:0:-1]], dtype=np.int64)
        self.nodes = np.zeros(self._starts[-1] + widths[0])

    def state_dict(self) -> dict[str, Any]:
        """The values up to the last that is not zero: the sums follow from them."""
        used = self.size - int(np.argmax(self.values[::-1] > 0)) if self.total else 0
        return {"values": self.values[:used]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        values = np.array(state["values"])
        if len(values) > self.size:
            raise ValueError(f"The state is of a tree of {len(values)} values, not {self.size}.")
        self.nodes[:] = 0
        self.set(np.arange(len(values)), values)

    @property
    def total(self) -> float:
        return float(self.nodes[0])

    @property
    def values(self) -> np.ndarray:
        return self.nodes[self._starts[-1] :][: self.size]

    def set(self, indices: np.ndarray, values: np.ndarray) -> None:
        """If an index is repeated, its last value wins."""
        indices, values = np.asarray(indices, np.int64), np.asarray(values, np.float64)
        if indices.ndim != 1 or indices.shape != values.shape:
            raise ValueError(f"Got {values.shape} values for {indices.shape} indices.")
        if not _set(self.nodes, self._starts, self.size, indices, values):
            raise ValueError(f"Indices must be below {self.size}; values, finite and not negative.")

    def draw(self, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Stratified sampling: returns (indices, values), one per equal slice of the total.

        ``chances``, in [0, 1), are the positions within the slices.
        """
        return _draw(self.nodes, self._starts, chances)
