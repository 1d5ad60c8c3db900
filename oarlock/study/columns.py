"""A run's metrics as arrays, which take an eighth of the memory of a dict for each line."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np


class Columns:
    """Lines with the same metric names share one table. Every line has a ``step``."""

    def __init__(self, lines: Iterable[dict[str, Any]]) -> None:
        rows: dict[tuple[str, ...], array[float]] = defaultdict(lambda: array("d"))
        self.last_line: dict[str, Any] = {}
        for line in lines:
            self.last_line = line
            rows[tuple(line)].fromlist([*line.values()])
        self._tables = [
            dict(zip(names, np.frombuffer(values).reshape(-1, len(names)).T, strict=True))
            for names, values in rows.items()
        ]
        self.names = list(dict.fromkeys(name for names in rows for name in names))

    def select(self, *names: str) -> np.ndarray:
        """[lines, names] of the lines that have all those names, in the order of their steps."""
        parts = [
            np.column_stack([table[name] for name in ("step", *names)])
            for table in self._tables
            if table.keys() >= set(names)
        ]
        joined = np.concatenate([np.empty((0, 1 + len(names))), *parts])
        return joined[np.argsort(joined[:, 0], kind="stable"), 1:]
