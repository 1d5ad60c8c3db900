"""Assignment to a part of a tensor. Each rule gives a new value, and leaves the old one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.backend.ir import Operator
from oarlock.compiler import operations as ops
from oarlock.compiler.graph import EXACT, Graph, View
from oarlock.compiler.rules.borrowed import borrowed
from oarlock.compiler.rules.constants import require
from oarlock.compiler.rules.shapes import sliced, typed


def _region(x: View, bounds: Sequence[Any], options: dict[str, Any]) -> View:
    """``x[index]``, without the axes that an integer drops, and with those that None adds."""
    part = sliced(x, bounds[0], bounds[1], bounds[2], options["axes"])
    require(part.size, "assignment to an empty slice")
    shape = [n for axis, n in enumerate(part.shape) if axis not in options["decrease_axes"]]
    for axis in options["none_axes"]:
        shape.insert(axis - sum(dropped < axis for dropped in options["decrease_axes"]), 1)
    return ops.reshape(part, shape)


def _fitting(shape: Sequence[int], region: View) -> Sequence[int]:
    """A value may have more axes than the region, if the extra ones have length 1."""
    return shape[max(0, len(shape) - len(region.shape)) :]


def _set(x: View, value: View, *bounds: Any, **options: Any) -> View:
    value = ops.reshape(value, _fitting(value.shape, _region(x, bounds, options)))
    pieces = [(lambda whole: whole, x), (lambda whole: _region(whole, bounds, options), value)]
    return ops.assemble(x.graph, x.shape, pieces)


def _set_number(x: View, *bounds: Any, operand_dtype: Any, **options: Any) -> View:
    require(len(options["values"]) == 1, "assignment of a list to a slice")
    value = typed(options["values"][0], operand_dtype)
    is_exact = operand_dtype.name == "FLOAT32" or abs(value) < EXACT
    require(is_exact, f"a whole number of {EXACT:,} or more")
    return _set(x, x.graph.constant(value), *bounds, **options)


def _set_grad(value: View, g: View, *bounds: Any, **options: Any) -> tuple[View, View]:
    region = _region(g, bounds, options)
    by_value = ops.unbroadcast(region, _fitting(value.shape, region))
    return _set(g, g.graph.constant(0), *bounds, **options), by_value


def _is_from_setitem(operator: Operator) -> bool:
    """``setitem`` follows index_put by a transpose and a set_value, so its gradient meets those."""
    source = operator.operands[-1].get_defining_op()
    return (
        source.name() == "pd_op.transpose_grad"
        and source.operand_source(0).get_defining_op().name() == "pd_op.set_value_with_tensor_grad"
    )


def _put_grad(
    x: View, indices: list[View], value: View, g: View, *, operator: Operator, graph: Graph
) -> tuple[View | None, ...]:
    """Eager ``x[i] = value`` gives a place's gradient to its first write; index_put, to each."""
    by_x, by_value = borrowed(x, indices, value, g, operator=operator, graph=graph)
    if by_value is None or not _is_from_setitem(operator):
        return by_x, by_value
    dtypes = [index.dtype.name.lower() for index in operator.operands[1]]
    # Eager Paddle takes another path for this, which gives the value no gradient.
    require(dtypes != ["bool"] or value.size > 1, "the gradient of one number set through a mask")
    everywhere = np.arange(x.size).reshape(x.shape)
    sources = np.arange(value.size).reshape(value.shape)

    def fill(result: np.ndarray, grad: np.ndarray, *arrays: np.ndarray) -> None:
        written = everywhere[tuple(map(np.ndarray.astype, arrays, dtypes))]
        places, firsts = np.unique(written, return_index=True)
        owners = np.broadcast_to(sources, np.broadcast_shapes(value.shape, written.shape))
        result[...] = np.bincount(owners.flat[firsts], grad.flat[places], value.size)

    return by_x, ops.call(fill, [value.size], g, *indices)


RULES: dict[str, Callable[..., Any]] = {
    "set_value": _set_number,
    "set_value_": _set_number,
    "set_value_with_tensor": _set,
    "set_value_with_tensor_": _set,
    "set_value_with_tensor_grad": _set_grad,
    "index_put_grad": _put_grad,
    # Paddle's IR does not tell set_value_grad which slice was set, so it can have no rule.
}
