"""Takes a log's fields for a team, and refuses any number that does not belong in them."""

from collections.abc import Callable

import numpy as np

from oarlock.data.layout import Layout
from oarlock.data.log import Columns, Log
from oarlock.envs import Team
from oarlock.errors import InputError

CELLS_AT_ONCE = 2**17  # so that checking needs little memory


class CheckedLog:
    """Each method gives one field, [rows, columns], or None if the log does not have it."""

    def __init__(self, log: Log, team: Team) -> None:
        self.log, self.team = log, team
        self.alive = self.flags("alive")
        if self.alive is not None and self.alive.all():
            self.alive = None

    def in_space(self, field: str, layout: Layout) -> np.ndarray | None:
        """What is logged for an absent agent is not read, and becomes a member of the space."""
        if field not in self.log.fields:
            return None
        columns = self.log.in_order(field, layout.names, needs_names=len(layout.keys) > 1)
        if self.alive is not None:
            self._fill_in_absent(columns.values, layout, field)
        self._require_finite(columns)

        def problem(value: float, column: int) -> str:
            return f"{value:g} is outside the space of {field}, which is {layout.space_of(column)}"

        self._refuse(columns, layout.outside, problem)
        if layout.dtype == np.uint8 != columns.values.dtype:
            message = "{:g} is not a pixel, which is a whole number from 0 to 255"
            self._refuse(columns, lambda x: x != np.rint(x.clip(0, 255)), message.format)
            return columns.values.astype(np.uint8)
        return columns.values

    def rewards(self) -> np.ndarray | None:
        if (columns := self._of_agents("rewards")) is None:
            return None
        values = columns.values.astype(np.float32, copy=False)
        if self.alive is not None and values.shape == self.alive.shape:
            values[np.isnan(values) & ~self.alive] = 0
        self._require_finite(columns._replace(values=values))
        return np.broadcast_to(values, (len(values), len(self.team)))

    def flags(self, field: str) -> np.ndarray | None:
        if (columns := self._of_agents(field)) is None:
            return None
        return np.broadcast_to(self._as_flags(columns), (len(self.log), len(self.team)))

    def masks(self, field: str) -> np.ndarray | None:
        """[rows, choices of all agents]"""
        if field not in self.log.fields:
            return None
        count = sum(sum(action.choices) for action in self.team.actions)
        return self._as_flags(self.log.in_order(field, [*map(str, range(count))], False))

    def _of_agents(self, field: str) -> Columns | None:
        """A column for each agent, or one for all."""
        columns = self.log.fields.get(field)
        if columns is None or len(columns.names) == 1:
            return columns
        try:
            return self.log.in_order(field, self.team.names, needs_names=len(self.team) > 1)
        except InputError as error:
            hint = f" Name the right one as data.{field}." * (len(self.team) == 1)
            raise InputError(f"{error}{hint}") from None

    def _as_flags(self, columns: Columns) -> np.ndarray:
        if columns.values.dtype != bool:
            self._refuse(columns, lambda x: (x != 0) & (x != 1), "{:g} is not 0 or 1".format)
        return columns.values.astype(bool, copy=False)

    def _fill_in_absent(self, values: np.ndarray, layout: Layout, field: str) -> None:
        assert self.alive is not None
        absent = ~self.alive
        if field == "next_observations":  # an agent that joins is seen before it acts
            absent = absent & np.roll(absent, -1, axis=0)
        for column, owner in enumerate(layout.owners):
            least = layout.low[column]
            values[absent[:, owner], column] = least if np.isfinite(least) else 0

    def _require_finite(self, columns: Columns) -> None:
        def problem(value: float, column: int) -> str:
            return "it is empty or NaN" if np.isnan(value) else "it is infinite, or beyond float32"

        if columns.values.dtype.kind == "f":
            self._refuse(columns, lambda x: ~np.isfinite(x), problem)

    def _refuse(
        self,
        columns: Columns,
        is_wrong: Callable[[np.ndarray], np.ndarray],
        problem: Callable[[float, int], str],
    ) -> None:
        step = max(CELLS_AT_ONCE // len(columns.names), 1)
        for first in range(0, len(columns.values), step):
            part = columns.values[first : first + step]
            if (wrong := is_wrong(part)).any():
                row, column = np.argwhere(wrong)[0]
                text = problem(float(part[row, column]), column)
                raise self.log.fault(first + row, columns.names[column], text)
