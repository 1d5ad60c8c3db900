"""A sequence of calls to compiled functions, which is repeated with no Python in between."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from oarlock.backend import crew, threads
from oarlock.backend.addresses import address_of, caller_with, raise_if_caught
from oarlock.backend.borrowing import borrowing, inner

LONGEST_SECONDS = 0.1  # Python then gets a turn, in which it hears of a Ctrl-C
FEW, SOME, MOST = 24, 64, 224  # words that a call passes
_call_few, _call_some, _call_most = map(caller_with, (FEW, SOME, MOST))
_call_catching = caller_with(MOST, catches=True)
TOGETHER = 1  # in place of an address: the words that follow are calls that threads may share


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
        self._uses_threads = False

    def add(self, kernel: Any, *arguments: Any) -> None:
        """The kernel gives None or a whole number. One that is not 0 ends the run."""
        self._append(kernel, arguments)
        self._assemble()

    def add_together(self, kernel: Any, calls: Sequence[Sequence[Any]]) -> None:
        """Calls that do not depend on each other. If some raise, the plan raises the first's."""
        if len(calls) == 1:
            self.add(kernel, *calls[0])
            return
        start, task = len(self._words), address_of(_call_one, _TASK)
        self._words += [TOGETHER, 0, task, len(calls)]
        for arguments in calls:
            self._words.append(0)  # for its exception
            self._append(kernel, arguments)
        self._words[start + 1], self._uses_threads = len(self._words) - start - 2, True
        self._assemble()

    def _append(self, kernel: Any, arguments: Sequence[Any]) -> None:
        kinds = [numba.typeof(_first(x)) for x in arguments]
        words = [word for x in arguments for word in _words(x, False)]
        assert len(words) <= MOST
        start = len(self._words) + 2
        self._moves += [(start + at, step) for at, (_, step) in enumerate(words) if step]
        self._words += [address_of(kernel, kinds), len(words), *(word for word, _ in words)]
        self._kept.append(arguments)

    def _assemble(self) -> None:
        moves = np.array([(at, step, self._words[at]) for at, step in self._moves], np.int64)
        self._code = np.array(self._words + [0] * MOST, np.int64), moves.reshape(-1, 3)

    def run(self, repeats: int) -> int:
        """Gives what a kernel ended it with, or 0."""
        board = crew.wake(threads.count()) if self._uses_threads else 0
        if repeats == 1:
            return _run(*self._code, 0, 1, board)
        done = 0
        while done < repeats:
            began, stop = time.perf_counter(), min(done + self._at_once, repeats)
            if result := _run(*self._code, done, stop, board):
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
def _run(code: np.ndarray, moves: np.ndarray, first: int, stop: int, board: int) -> int:
    for repeat in range(first, stop):
        for move in range(len(moves)):
            code[moves[move, 0]] = moves[move, 2] + repeat * moves[move, 1]
        at = 0
        while code[at]:
            count, words = code[at + 1], np.int64(code.ctypes.data) + 8 * (at + 2)
            if code[at] == TOGETHER:
                result = _call_together(code[at + 2 : at + 2 + count], board)
            elif count <= FEW:
                result = _call_few(code[at], words)
            else:
                result = (
                    _call_some(code[at], words) if count <= SOME else _call_most(code[at], words)
                )
            if result:
                return result
            at += 2 + count
    return 0


@inner
def _call_together(words: np.ndarray, board: int) -> int:
    """The words are ``_call_one``'s address, the count of calls, and the calls, of equal length."""
    calls, length = words[2:], (len(words) - 2) // words[1]
    crew.share(board, words[0], np.int64(calls.ctypes.data), len(calls), words[1])
    for call in range(words[1]):
        raise_if_caught(calls[call * length])
    return 0


_TASK = (numba.int64[::1], numba.int64, numba.int64)


@inner
def _call_one(calls: np.ndarray, call: int, worker: int) -> None:
    """A call is the place for its exception, its address, its count of words, and those."""
    at = call * (3 + calls[2])
    calls[at] = _call_catching(calls[at + 1], np.int64(calls.ctypes.data) + 8 * (at + 3))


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
