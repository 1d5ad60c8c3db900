"""Rewrites traced operators into the graph, each by its rule."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from oarlock.backend.ir import Operator, flat
from oarlock.compiler import operations
from oarlock.compiler.graph import Graph, View
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.rules import RULES, dtypes
from oarlock.compiler.rules.constants import fixed_shape
from oarlock.compiler.rules.shapes import VIEWS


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
            if operator.step is None and operator.name not in RULES:
                raise GraphBreak(_absence(operator.name))
            dtypes.check_operands(operator, views)
            results = _apply(graph, operator, [*map(view_of, operator.operands)])
            results = results if isinstance(results, tuple) else (results,)
            for value, view in zip(operator.results, results, strict=False):
                keep(operator, value, view)
        except GraphBreak as graph_break:
            raise GraphBreak(graph_break.reason, operator.line()) from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            reason = f"it uses {operator.name} in a way that the compiler does not have ({error})"
            raise GraphBreak(reason, operator.line()) from error


def _absence(name: str) -> str:
    what = "the gradient of the operator" if name.endswith("_grad") else "the operator"
    return f"it uses {what} {name.removesuffix('_grad')}, which the compiler does not have"


@cache
def _keywords(rule: Callable[..., Any]) -> tuple[set[str], bool]:
    """The names of the rule's keyword-only parameters, and whether it takes ``**kwargs``."""
    parameters = inspect.signature(rule).parameters.values()
    names = {each.name for each in parameters if each.kind == each.KEYWORD_ONLY}
    return names, any(each.kind == each.VAR_KEYWORD for each in parameters)


def _apply(graph: Graph, operator: Operator, operands: list[Any]) -> Any:
    if operator.step is not None:
        return operator.step.rule(*operands)
    rule = RULES[operator.name]
    wanted, takes_all = _keywords(rule)
    if not (wanted or takes_all):
        return rule(*operands)
    given = {**operator.op.attrs(), "graph": graph, "operator": operator}
    if "out" in wanted:
        given["out"] = [*next(flat(operator.results)).shape]
    if "operand_dtype" in wanted:
        given["operand_dtype"] = operator.operands[0].dtype
    return rule(*operands, **{name: x for name, x in given.items() if takes_all or name in wanted})


def _fitted(operator: Operator, value: Any, view: View) -> View:
    shape = fixed_shape(operator, value)
    dtypes.check_result(operator, value, view)
    if view.buffer.tensor is not None and operator.name not in (
        *VIEWS,
        "assign_out_",
        "batch_norm_",
    ):
        view = operations.copy(view)  # the tensor may change before this is read
    return operations.reshape(view, shape)
