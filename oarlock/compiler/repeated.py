"""A compiled method as a step of a ``Plan``, which calls it many times with no Python between."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.backend import crew
from oarlock.backend.plan import Each, Plan, copy_rows
from oarlock.compiler.graph_break import NO_FIT
from oarlock.compiler.program import Program
from oarlock.kernels import loop

#: Adds to a plan the calls that fill these inputs, one for each array among the arguments.
Feed = Callable[[Plan, Sequence[np.ndarray]], None]


class Repeated:
    """Up to ``count`` calls of one program. Call ``try_prepare`` for each, and then ``run``.

    Calls that are added to ``plan`` follow each of the program's.
    """

    def __init__(self, program: Program, count: int, feed: Feed) -> None:
        self.program, self._code, self.plan = program, program.code, Plan()
        self._numbers = self._copied_in(program.numbers, count)
        self._draws = [(draw, self._copied_in(target, count)) for draw, target in program.draws]
        feed(self.plan, program.inputs)
        self.plan.add(loop.run, program.code, crew.wake(program.threads))
        #: Each of the program's results, [count, ...].
        self.results = [np.zeros((count, *x.shape), np.float32) for x in program.results]
        for result, rows in zip(program.results, self.results, strict=True):
            self.plan.add(copy_rows, result.reshape(1, -1), Each(rows.reshape(count, 1, -1)), 0)

    @property
    def is_linked(self) -> bool:
        """False once Paddle has moved a tensor, whose old address the plan has."""
        return self.program.code is self._code

    def fits(self) -> bool:
        """Whether the program may run now. Ask before the first call is prepared."""
        return self.program.fits() and self.is_linked

    def try_prepare(self, call: int, numbers: Sequence[Any]) -> bool:
        """Does the Python of one call: its counters, rates and noise. False if it does not fit."""
        program = self.program
        if (call and not program.guard.numbers_hold()) or program.advance(numbers) is NO_FIT:
            return False
        self._numbers[call] = program.numbers
        for draw, rows in self._draws:
            rows[call] = draw()
        return True

    def run(self, calls: int) -> int:
        """Gives what one of the plan's other kernels ended it with: a number below 0, or else 0."""
        crew.wake(self.program.threads)
        if (fault := self.plan.run(calls)) > 0:
            raise ValueError(f"{self.program.faults[fault - 1]}.")
        return fault

    def returned(self, calls: int | slice) -> Any:
        """What the method gave in that call; for a slice, with a leading axis on each array."""
        return self.program.returned([rows[calls, ...] for rows in self.results])

    def _copied_in(self, target: np.ndarray, count: int) -> np.ndarray:
        rows = np.zeros((count, *target.shape), np.float32)
        if target.size:
            self.plan.add(copy_rows, Each(rows.reshape(count, 1, -1)), target.reshape(1, -1), 0)
        return rows
