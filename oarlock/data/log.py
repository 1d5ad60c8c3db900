"""A log as it was read: numbers in the env's own units, with the names that they had."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oarlock.envs.codec import Codec
from oarlock.errors import InputError

Words = tuple[str, ...]


def words(name: object) -> Words:
    """``nextObs[0]``, ``next_obs_0`` and ``Next obs 0`` have the same words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return tuple(re.findall(r"[^\W\d_]+|\d+", spaced.lower()))


class Columns(NamedTuple):
    """One field of a log."""

    values: np.ndarray  # [rows, columns]
    names: Sequence[str]  # of each column, for messages
    #: What follows the field's usual name in each column's. None if the user gave their order.
    parts: Sequence[Words] | None = None


@dataclass
class Log:
    name: str  # as the config has it
    fields: dict[str, Columns]
    row_name: Callable[[int], str]
    codec: Codec | None = None  # the spaces, if the source holds them
    obs_shape: tuple[int, ...] | None = None  # if the observations are one array
    #: [rows] bool: rows that hold only an episode's last observation.
    padding: np.ndarray | None = None
    path: Path | None = None
    digest: str = ""

    def __len__(self) -> int:
        return len(self.fields["actions"].values)

    def summary(self) -> str:
        """Says which columns were taken for what."""
        fields = "; ".join(f"{field}: {listed(x.names, 6)}" for field, x in self.fields.items())
        return f"Read {len(self):,} rows of {self.name}. Its {fields}."

    def fault(self, row: int, column: str, problem: str) -> InputError:
        return InputError(f"{self.name}, {self.row_name(row)}, column {column}: {problem}.")

    def line_up_next_observations(self) -> None:
        """Puts their columns in the order of the observations' own, where both have names."""
        now, later = (self.fields.get(x) for x in ("observations", "next_observations"))
        if now and later and now.parts and later.parts and len(now.parts) == len(later.parts):
            lined_up = self.in_order(
                "next_observations", [" ".join(x) for x in now.parts], needs_names=True
            )
            self.fields["next_observations"] = lined_up._replace(parts=now.parts)

    def in_order(self, field: str, wanted: Sequence[str], needs_names: bool) -> Columns:
        """The field, with its columns in the order of ``wanted``, by name if their names match.

        With ``needs_names``, columns that have other words for names are refused.
        """
        columns, expected = self.fields[field], [*map(words, wanted)]
        if len(columns.names) != len(wanted):
            raise InputError(
                f"{self.name} has {len(columns.names)} columns of {field} "
                f"({listed(columns.names)}), and the env needs {len(wanted)}"
                + (f" ({listed(wanted)})." if needs_names else ".")
            )
        if columns.parts is None or list(columns.parts) == expected:
            return columns
        places = {part: index for index, part in enumerate(columns.parts)}
        if len(places) == len(expected) and places.keys() == set(expected):
            order = [places[part] for part in expected]
            return Columns(columns.values[:, order], [columns.names[index] for index in order])
        if needs_names and not all(word.isdigit() for part in columns.parts for word in part):
            raise InputError(
                f"{self.name}: the names of its {field} ({listed(columns.names)}) are not the "
                f"expected ones. List them as data.{field}, in this order: {listed(wanted)}."
            )
        return columns


def listed(names: Sequence[str], most: int = 20) -> str:
    shown = names if len(names) <= most else [*names[: most - 2], "...", names[-1]]
    return ", ".join(name[:60] for name in shown)
