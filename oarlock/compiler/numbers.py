"""Proxies for Python numbers that change between calls, such as learning rates and counters.

Arithmetic on a proxy is recorded on a tape, which each call replays. An operation that needs the
value immediately, such as an ``if``, records a condition. The program is then used only for calls
in which that condition has the same value.
"""

import operator
from collections.abc import Callable
from numbers import Real
from typing import Any

from oarlock.compiler.graph_break import GraphBreak, calling_line


class Tape:
    def __init__(self) -> None:
        self.values: list[Any] = []  # as they were when traced
        self.inputs: list[int] = []
        self.steps: list[tuple[int, Callable[[Any, Any], Any], int, int]] = []
        self.conditions: list[int] = []
        self.fixed_at = ""  # the last line that needed a number's exact value

    def input(self, value: Any) -> "Number":
        self.inputs.append(self.place(value))
        return Number(self, self.inputs[-1])

    def place(self, x: Any) -> int:
        """The index of ``x`` in ``values``. A constant is appended first."""
        if type(x) is Number:
            if x.tape is not self:
                raise GraphBreak("it pickles a number that changes")
            return x.index
        self.values.append(x)
        return len(self.values) - 1

    def apply(self, function: Callable[[Any, Any], Any], x: Any, y: Any = None) -> "Number":
        left, right = self.place(x), self.place(y)
        try:
            result = self.place(function(self.values[left], self.values[right]))
        except (ArithmeticError, ValueError) as error:  # no condition could record this path
            raise GraphBreak(f"its arithmetic raised {type(error).__name__}") from None
        self.steps.append((result, function, left, right))
        return Number(self, result)

    def settle(self, number: "Number") -> Any:
        self.conditions.append(number.index)
        return self.values[number.index]


def is_number(x: Any) -> bool:
    return isinstance(x, Real) and not isinstance(x, bool)


def _binary(function: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    def method(self: "Number", other: Any) -> Any:
        if not isinstance(other, Real):
            return NotImplemented
        return self.tape.apply(function, *((other, self) if reflected else (self, other)))

    return method


def _comparison(function: Callable[[Any, Any], Any]) -> Any:
    def method(self: "Number", other: Any) -> Any:
        result = _binary(function)(self, other)
        return result if result is NotImplemented else self.tape.settle(result)

    return method


def _fixed(function: Callable[..., Any]) -> Any:
    def method(self: "Number", *arguments: Any) -> Any:
        self.tape.fixed_at = calling_line()
        return function(self.tape.settle(self), *arguments)

    return method


class Number:
    """A number proxy. It passes ``isinstance`` like its value, but C code must convert it."""

    __slots__ = ("index", "tape")
    __array_ufunc__ = None  # makes a NumPy scalar on the left defer to our reflected operators

    def __init__(self, tape: Tape, index: int) -> None:
        self.tape, self.index = tape, index

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.tape.values[self.index])

    def __getattr__(self, name: str) -> Any:
        if name in self.__slots__ or name.startswith("__"):
            raise AttributeError(name)
        getattr(self.__class__, name)  # raises before its value is fixed for nothing
        return _fixed(getattr)(self, name)

    def __deepcopy__(self, _: Any) -> "Number":
        return self

    def __neg__(self) -> "Number":
        return self.tape.apply(lambda x, _: -x, self)

    def __abs__(self) -> "Number":
        return self.tape.apply(lambda x, _: abs(x), self)

    def __bool__(self) -> bool:
        return self.tape.settle(self.tape.apply(lambda x, _: bool(x), self))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Number, f"__{_name}__", _binary(getattr(operator, _name)))
    setattr(Number, f"__r{_name}__", _binary(getattr(operator, _name), reflected=True))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Number, f"__{_name}__", _comparison(getattr(operator, _name)))
for _function in (float, int, round, hash, repr, str, format, operator.index):
    setattr(Number, f"__{_function.__name__}__", _fixed(_function))
