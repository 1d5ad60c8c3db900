"""Reads what must be known at compile time, such as axes and shapes."""

from typing import Any

from oarlock.backend.ir import Operator, Value
from oarlock.compiler.graph import View
from oarlock.compiler.graph_break import GraphBreak


def number(x: View) -> float:
    if x.number is None:
        raise GraphBreak("it takes a shape, an axis, a slice's bound or a setting from a tensor")
    return x.number


def whole(x: Any) -> int:
    return wholes(x)[0]


def wholes(x: Any) -> list[int]:
    if isinstance(x, View):
        return [int(number(x))] * x.size
    return [each if isinstance(each, int) else whole(each) for each in x]


def fixed_shape(operator: Operator, result: Value) -> list[int]:
    shape = [*result.shape]
    if min(shape, default=1) < 0:
        raise GraphBreak(f"it uses {operator.name}, whose result's shape is not known beforehand")
    if 0 in shape:
        raise GraphBreak(f"it makes an empty tensor with {operator.name}")
    return shape


def require(condition: object, what: str) -> None:
    if not condition:
        raise GraphBreak(f"it uses {what}, which the compiler does not have")
