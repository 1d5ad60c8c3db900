"""Paddle's learning-rate schedulers in a trace. Their own Python code runs at each call."""

import copy
from types import FunctionType
from typing import Any

from paddle.optimizer.lr import LRScheduler

from oarlock.compiler.allowed import is_constant
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.numbers import Number, is_number
from oarlock.compiler.trace import Trace, paused


class SchedulerProxy:
    """The real scheduler takes its steps after the run. Until then, a read looks ahead."""

    _trace: Trace
    _real: LRScheduler
    _steps: int

    def __init__(self, trace: Trace, real: LRScheduler) -> None:
        if not _stands_alone(real):
            raise GraphBreak(f"its {type(real).__name__} depends on objects that may change")
        vars(self).update(_trace=trace, _real=real, _steps=0)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def step(self, *args: Any, **named: Any) -> None:
        if args or named:
            raise GraphBreak(f"it gives {type(self._real).__name__}.step() an argument")
        vars(self)["_steps"] += 1
        self._trace.afterwards.append((_step, self._real))

    def __call__(self) -> Number:
        return self._read("__call__")

    def get_lr(self) -> Number:
        return self._read("get_lr")

    def __getattr__(self, name: str) -> Number:
        if not is_number(getattr(self._real, name)):
            raise GraphBreak(f"it uses {type(self._real).__name__}.{name}")
        return self._read(name)

    def __setattr__(self, name: str, value: Any) -> None:
        raise GraphBreak(f"it sets {type(self._real).__name__}.{name}")

    def _read(self, name: str) -> Number:
        with paused():
            return self._trace.tape.apply(_after, self._real, (name, self._steps))


def copy_of(scheduler: LRScheduler) -> LRScheduler:
    twin = copy.copy(scheduler)
    for name, x in vars(scheduler).items():
        if isinstance(x, LRScheduler | list):
            setattr(twin, name, copy_of(x) if isinstance(x, LRScheduler) else [*x])
    return twin


def _step(scheduler: LRScheduler) -> None:
    scheduler.step()


def _after(scheduler: LRScheduler, question: tuple[str, int]) -> Any:
    """What an attribute or a method gives after so many more steps."""
    name, steps = question
    if steps or name == "get_lr":
        scheduler = copy_of(scheduler)
    for _ in range(steps):
        scheduler.step()
    value = getattr(scheduler, name)
    return value() if callable(value) else value


def _stands_alone(x: Any) -> bool:
    if isinstance(x, LRScheduler | list):
        return all(map(_stands_alone, x if isinstance(x, list) else vars(x).values()))
    if isinstance(x, FunctionType):
        return all(is_constant(cell.cell_contents) for cell in x.__closure__ or ())
    owner = getattr(x, "__self__", None)  # some hold their own methods
    return is_constant(x) or isinstance(owner, LRScheduler)
