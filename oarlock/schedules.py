"""Schedules: pure functions from the count of environment steps to a value."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import pairwise

__all__ = ["Piecewise", "Schedule", "linear"]

Schedule = Callable[[int], float]


class Piecewise:
    """Straight lines through (step, value) points, level before the first and after the last."""

    def __init__(self, points: Sequence[Sequence[float]]) -> None:
        self.steps = [step for step, _ in points]
        self.values = [float(value) for _, value in points]
        if not points or any(later <= earlier for earlier, later in pairwise(self.steps)):
            raise ValueError("A schedule needs at least one point, and steps that increase.")

    def __call__(self, step: int) -> float:
        if step >= self.steps[-1]:
            return self.values[-1]
        after = bisect_right(self.steps, step)
        if after == 0:
            return self.values[0]
        share = (step - self.steps[after - 1]) / (self.steps[after] - self.steps[after - 1])
        return self.values[after - 1] + share * (self.values[after] - self.values[after - 1])


def linear(start: float, end: float, steps: int) -> Schedule:
    return Piecewise([(0, start), (steps, end)])


def as_schedule(value: float | Schedule) -> Schedule:
    """Lets an argument be a number or a schedule."""
    return value if callable(value) else Piecewise([(0, value)])
