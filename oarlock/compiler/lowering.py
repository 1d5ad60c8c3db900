"""Rewrites traced operators into the graph, each by its rule."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from oarlock.backend.ir import Operator
from oarlock.compiler import operations
from oarlock.compiler.graph import EXACT, Graph, View
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.rules import RULES
from oarlock.compiler.rules.shapes import VIEWS

_GROWING = {"add", "subtract", "multiply", "scale", "pow", "elementwise_pow", "cast", "prod"}
_GROWING |= {"sum", "cumsum", "matmul", "add_n", "randint", "arange", "assign_value_"}
_HELD = {"FLOAT32", "INT64", "INT32", "BOOL", "UINT8"}


def lower(graph: Graph, operators: Iterable[Operator], views: dict[int, Any]) -> None:
    """Lowers ``operators``, storing each result in ``views`` under its traced value's hash."""

    def view_of(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(view_of, value)]
        return None if value is None else views.get(value.hash())

    def keep(operator: Operator, value: Any, view: Any) -> None:
        if isinstance(view, View) and value is not None:
            views[value.hash()] = _fitted(operator, value, view)
        elif isinstance(value, list):
            for pair in zip(value, view, strict=True):
                keep(operator, *pair)
        elif value is not None:
            views[value.hash()] = view

    for operator in operators:
        try:
            results = _apply(graph, operator, [*map(view_of, operator.operands)])
            results = results if isinstance(results, tuple) else (results,)
            for value, view in zip(operator.results, results, strict=False):
                keep(operator, value, view)
        except GraphBreak as graph_break:
            raise GraphBreak(graph_break.reason, operator.line()) from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            reason = f"the rule for {operator.name} does not fit this use of it ({error})"
            raise GraphBreak(reason, operator.line()) from error


@cache
def _keywords(rule: Callable[..., Any]) -> set[str] | None:
    """The names of the rule's keyword-only parameters, or None if it takes ``**kwargs``."""
    parameters = inspect.signature(rule).parameters.values()
    if any(each.kind == each.VAR_KEYWORD for each in parameters):
        return None
    return {each.name for each in parameters if each.kind == each.KEYWORD_ONLY}


def _apply(graph: Graph, operator: Operator, operands: list[Any]) -> Any:
    if operator.step is not None:
        return operator.step.rule(*operands)
    if operator.name not in RULES:
        raise GraphBreak(f"there is no rule for the operator {operator.name}")
    rule = RULES[operator.name]
    wanted = _keywords(rule)
    given = operator.op.attrs() if wanted is None or wanted else {}
    if wanted:
        first = operator.results[0]
        if "out" in wanted:
            given["out"] = (first[0] if isinstance(first, list) else first).shape
        if "operand_dtype" in wanted:
            given["operand_dtype"] = operator.operands[0].dtype
        given = {name: x for name, x in {**given, "graph": graph}.items() if name in wanted}
    return rule(*operands, **given)


def _fitted(operator: Operator, value: Any, view: View) -> View:
    shape, dtype = value.shape, value.dtype.name
    if min(shape, default=1) < 1:
        raise GraphBreak(f"{operator.name} gives a tensor that is empty, or of no fixed shape")
    if dtype not in _HELD and view.number is None and operator.name != "assign_value_":
        raise GraphBreak(f"{operator.name} computes in {dtype.lower()}, and not in float32")
    if dtype.startswith("INT") and operator.name in _GROWING and view.number is None:
        fault = f"A compiled method holds whole numbers below {EXACT:,} only: set compile=false"
        operations.check(view, 1 - EXACT, EXACT, fault)
    if view.buffer.tensor is not None and operator.name not in (
        *VIEWS,
        "assign_out_",
        "batch_norm_",
    ):
        view = operations.copy(view)  # the tensor may change before this is read
    return operations.reshape(view, shape)
