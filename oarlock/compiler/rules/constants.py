"""Reads operands that must be constant at compile time, such as axes."""

from typing import Any

from oarlock.compiler.graph import View
from oarlock.compiler.graph_break import GraphBreak


def number(x: View) -> float:
    if x.number is None:
        raise GraphBreak("a shape, an axis or a setting of an operator depends on a tensor's value")
    return x.number


def whole(x: Any) -> int:
    return wholes(x)[0]


def wholes(x: Any) -> list[int]:
    if isinstance(x, View):
        return [int(number(x))] * x.size
    return [each if isinstance(each, int) else whole(each) for each in x]


def require(condition: object, what: str) -> None:
    if not condition:
        raise GraphBreak(f"there is no rule for {what}")
