"""Reads a log from a CSV file with named columns, as spreadsheets and scripts save it."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oarlock.config.sections import DataSection
from oarlock.data.log import Columns, Log
from oarlock.data.names import ENDS, FLAGS, Found, fields_in, find_fields
from oarlock.data.numbers import CellError, as_floats, mark_shown_by
from oarlock.errors import InputError

SEPARATORS = (",", ";", "\t", "|", " ")
HEADER_WITHIN = 50  # rows from the top
CELLS_AT_ONCE = 2**14


class _Header(NamedTuple):
    separator: str
    row: int  # from 1
    cells: list[str]

    @property
    def names(self) -> list[str]:
        return [cell.lstrip("#").strip() for cell in self.cells]


def read_csv(path: Path, name: str, keys: DataSection) -> Log:
    # Only names and titles can hold other characters than ASCII, so a wrong one does no harm.
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        top = list(islice(file, HEADER_WITHIN))
        if "\0" in "".join(top):
            raise InputError(f"{name} is not UTF-8 text. Save it as CSV UTF-8.")
        try:
            header = _header(top, keys, name)
            found = find_fields(header.names, keys, name)
            rows = enumerate(_rows(chain(top, file), header.separator), 1)
            return _Reader(name, header, found, keys).read(islice(rows, header.row, None))
        except csv.Error as error:
            raise InputError(f"{name} is not a CSV file, or has an open quote: {error}.") from None


def _rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":  # as np.savetxt writes, whose header begins with a #
        lines = (line.lstrip("# ").rstrip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _header(top: Sequence[str], keys: DataSection, name: str) -> _Header:
    """The row, and the separator, that name the most of what is wanted."""
    candidates = [
        _Header(separator, row, cells)
        for separator in SEPARATORS
        for row, cells in enumerate(_rows(top, separator), 1)
        if any(cell.lstrip("# ")[:1].isalpha() for cell in cells)
    ]
    if not candidates:
        raise InputError(f"{name} has no row of column names among its first {HEADER_WITHIN}.")

    def merit(header: _Header) -> tuple[int, ...]:
        wanted = sum(map(len, fields_in(header.names, keys).values()))
        named = sum(name[:1].isalpha() for name in header.names)
        return wanted, named * (header.separator != " "), -header.row

    return max(candidates, key=merit)


class _Reader:
    """Turns the rows into numbers a few at a time, so that the text is never all in memory."""

    def __init__(self, name: str, header: _Header, found: Found, keys: DataSection) -> None:
        self._name, self._header, self._found = name, header, found
        self._mark: str | None = keys.decimal
        self._action_names = keys.action_names
        self._places = {name: place for place, name in enumerate(header.names)}
        self._width = max(place for place, name in enumerate(header.names) if name) + 1
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)
        self._has_read_points = False  # before any number showed what the decimal mark is
        self._episodes: dict[tuple[str, ...], int] = {}

    def read(self, rows: Iterator[tuple[int, list[str]]]) -> Log:
        repeated = self._header.cells  # where files were joined
        filled = (row for row in rows if "".join(row[1]).strip() and row[1] != repeated)
        while chunk := list(islice(filled, max(CELLS_AT_ONCE // self._width, 16))):
            self._add(*zip(*chunk, strict=True))
        if not self._parts:
            raise InputError(f"{self._name} has no rows under its header.")
        numbers, fields = np.concatenate(self._parts.pop("rows")), {}
        for field, own in self._found.items():
            names = [repr(name) for name in own]
            parts = [part for part in own.values() if part is not None] or None
            fields[field] = Columns(np.concatenate(self._parts.pop(field)), names, parts)
        return Log(self._name, fields, lambda row: f"row {numbers[row]}")

    def _add(self, numbers: Sequence[int], rows: Sequence[list[str]]) -> None:
        if {*map(len, rows)} != {self._width}:
            self._check_lengths(numbers, rows)
        columns = list(zip(*rows, strict=False))
        cells = {
            field: {name: columns[self._places[name]] for name in own}
            for field, own in self._found.items()
        }
        self._parts["rows"].append(np.array(numbers, np.int32))
        if episodes := cells.pop("episodes", None):
            self._parts["episodes"].append(self._numbered(zip(*episodes.values(), strict=True)))
        if self._action_names:
            for name, column in cells["actions"].items():
                cells["actions"][name] = self._coded(numbers, name, column)
        if self._mark is None:
            distinct = {cell for own in cells.values() for each in own.values() for cell in each}
            self._mark = mark_shown_by(sorted(distinct))
            if self._mark == "," and self._has_read_points:
                raise InputError(
                    f"{self._name} has decimal commas from about row {numbers[0]}, and points "
                    "above that, which is ambiguous. Say which is its mark, as data.decimal."
                )
            self._has_read_points |= "." in "".join(distinct)
        # Where commas separate the cells, a point is no separator of thousands.
        has_points = self._mark is None and self._header.separator != ";"
        for field, own in cells.items():
            values = np.empty((len(rows), len(own)), np.float32)
            for place, (name, column) in enumerate(own.items()):
                mark = "." if has_points and "," not in "".join(column) else self._mark
                try:
                    with np.errstate(over="ignore"):  # an infinity is refused later
                        values[:, place] = as_floats(column, mark, 0 if field in ENDS else np.nan)
                except CellError as error:
                    where = f"{self._name}, row {numbers[error.index]}, column {name!r}"
                    is_word = field == "actions" and column[error.index].strip()[:1].isalpha()
                    hint = " If actions are words, list them as data.action_names." * is_word
                    raise InputError(f"{where}: {error}.{hint}") from None
            is_flags = field in FLAGS and ((values == 0) | (values == 1)).all()
            self._parts[field].append(values.astype(bool) if is_flags else values)

    def _coded(self, numbers: Sequence[int], name: str, cells: Sequence[str]) -> tuple[str, ...]:
        """Each action's number in place of its name. An empty cell stays, as an absent agent's."""
        names = self._action_names or []
        codes = {"": ""} | {word.strip().casefold(): str(code) for code, word in enumerate(names)}
        for number, cell in zip(numbers, cells, strict=True):
            if cell.strip().casefold() not in codes:
                raise InputError(
                    f"{self._name}, row {number}, column {name!r}: {cell!r} is not among "
                    f"data.action_names ({', '.join(names)})."
                )
        return tuple(codes[cell.strip().casefold()] for cell in cells)

    def _numbered(self, labels: Iterable[tuple[str, ...]]) -> np.ndarray:
        """A number for each row's episode. An empty cell goes on with the episode above it."""
        last = self._parts["episodes"][-1][-1, 0] if self._parts["episodes"] else -1
        numbers = []
        for label in labels:
            label = tuple(map(str.strip, label))
            last = self._episodes.setdefault(label, len(self._episodes)) if any(label) else last
            numbers.append(last)
        return np.array(numbers, np.int32)[:, None]

    def _check_lengths(self, numbers: Sequence[int], rows: Sequence[list[str]]) -> None:
        for number, row in zip(numbers, rows, strict=True):
            if len(row) < self._width or "".join(row[len(self._header.cells) :]).strip():
                column = self._header.names[min(len(row), self._width - 1)]
                raise InputError(
                    f"{self._name}, row {number}, column {column!r}: the row does not line up with "
                    f"the header. It has {len(row)} cells, and the header {self._width}."
                )
