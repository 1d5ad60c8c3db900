"""A row of calls to compiled functions, which is repeated with no Python in between."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np

from oarlock.backend.addresses import address_of, caller_with
from oarlock.backend.borrowing import borrowing

LONGEST_SECONDS = 0.1  # Python then gets a turn, in which it hears of a Ctrl-C
FEW, SOME, MOST = 24, 64, 224  # words that a call passes
_call_few, _call_some, _call_most = map(caller_with, (FEW, SOME, MOST))


class Each(NamedTuple):
    """An argument that is ``rows[i]`` in the i-th repeat: an array, or a named tuple of arrays."""

    rows: Any


class Plan:
    """Arguments are arrays, whole numbers and tuples of those. It keeps the arrays alive."""

    def __init__(self) -> None:
        self._words: list[int] = []  # for each call: its address, its count of words, and those
        self._moves: list[tuple[int, int]] = []  # a word's place, and what each repeat adds to it
        self._kept: list[Any] = []
        self._at_once, self._code = 1, tuple[np.ndarray, ...]()

    def add(self, kernel: Any, *arguments: Any) -> None:
        """The kernel gives None or a whole number. One that is not 0 ends the run."""
        kinds = [numba.typeof(_first(x)) for x in arguments]
        words = [word for x in arguments for word in _words(x, False)]
        assert len(words) <= MOST
        start = len(self._words) + 2
        self._moves += [(start + at, step) for at, (_, step) in enumerate(words) if step]
        self._words += [address_of(kernel, kinds), len(words), *(word for word, _ in words)]
        self._kept.append(arguments)
        moves = np.array([(at, step, self._words[at]) for at, step in self._moves], np.int64)
        self._code = np.array(self._words + [0] * MOST, np.int64), moves.reshape(-1, 3)

    def run(self, repeats: int) -> int:
        """Gives what a kernel ended it with, or 0."""
        if repeats == 1:
            return _run(*self._code, 0, 1)
        done = 0
        while done < repeats:
            began, stop = time.perf_counter(), min(done + self._at_once, repeats)
            if result := _run(*self._code, done, stop):
                return result
            each = max(time.perf_counter() - began, 1e-6) / (stop - done)
            self._at_once, done = max(int(LONGEST_SECONDS / each), 1), stop
        return 0


def _first(x: Any) -> Any:
    if not isinstance(x, Each):
        return x
    return x.rows[0] if isinstance(x.rows, np.ndarray) else type(x.rows)(*(y[0] for y in x.rows))


def _words(x: Any, moves: bool) -> Iterator[tuple[int, int]]:
    """What numba passes for ``x``, each with how far it moves in a repeat."""
    if isinstance(x, Each):
        yield from _words(x.rows, True)
    elif isinstance(x, tuple):
        for part in x:
            yield from _words(part, moves)
    elif isinstance(x, np.ndarray):
        array = x[0] if moves else x
        yield from ((word, 0) for word in (0, 0, array.size, array.itemsize))  # it has no owner
        yield array.ctypes.data, x.strides[0] * moves
        yield from ((word, 0) for word in (*array.shape, *array.strides))
    else:
        assert type(x) is int
        yield x, 0


@borrowing
def _run(code: np.ndarray, moves: np.ndarray, first: int, stop: int) -> int:
    for repeat in range(first, stop):
        for move in range(len(moves)):
            code[moves[move, 0]] = moves[move, 2] + repeat * moves[move, 1]
        at = 0
        while code[at]:
            count, words = code[at + 1], np.int64(code.ctypes.data) + 8 * (at + 2)
            if count <= FEW:
                result = _call_few(code[at], words)
            else:
                result = (
                    _call_some(code[at], words) if count <= SOME else _call_most(code[at], words)
                )
            if result:
                return result
            at += 2 + count
    return 0


@borrowing
def copy_rows(source: np.ndarray, target: np.ndarray, first_column: int) -> None:
    for row in range(len(source)):
        values, into = source[row], target[row, first_column:]
        for column in range(len(values)):
            into[column] = values[column]


@borrowing
def take_rows(source: np.ndarray, indices: np.ndarray, target: np.ndarray) -> None:
    for row in range(len(indices)):
        values, into = source[indices[row]], target[row]
        for column in range(len(values)):
            into[column] = values[column]


def as_matrix(array: np.ndarray) -> np.ndarray:
    """A view of a contiguous array as [its first axis, all the others]."""
    assert array.flags.c_contiguous
    return array.reshape(len(array), -1)
