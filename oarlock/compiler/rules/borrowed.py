"""Rare operators, and their gradients, which a program leaves to Paddle's own kernels.

Each costs a call of Python, and in return agrees with eager Paddle to the bit: in the order of
ties, in which of two writes to one place wins, and in the errors that it raises.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from oarlock.backend.ir import Operator, flat
from oarlock.backend.private import operators
from oarlock.compiler.graph import Call, Graph, View
from oarlock.compiler.rules.constants import fixed_shape

CPU = paddle.CPUPlace()

_WITH_GRADIENTS = (
    *("topk", "argsort", "cumprod", "logcumsumexp", "pool2d", "remainder"),
    *("put_along_axis", "scatter", "scatter_nd_add", "index_add"),
    *("tan", "sinh", "cosh", "asin", "acos", "atan", "asinh", "acosh", "atan2", "logit"),
    *("diag", "diagonal", "trace", "lgamma", "digamma", "fmax", "fmin", "pad3d"),
)
# These have no gradient, or another file has the other half.
_SINGLE = (
    *("index_put", "group_norm_grad", "floor_divide", "isclose", "clip_by_norm", "diag_embed"),
    *("searchsorted", "label_smooth"),
)
_IN_PLACE = ("index_put_", "put_along_axis_", "scatter_", "index_add_")


def as_tensor(array: np.ndarray, dtype: Any = np.float32) -> paddle.Tensor:
    return paddle.Tensor(array.astype(dtype, order="C"), CPU)


def _argument(value: Any, view: Any, reads: list[View]) -> Callable[[Any], Any]:
    """A function that makes one of the kernel's arguments from an iterator over ``reads``."""
    if isinstance(value, list):
        parts = [_argument(*pair, reads) for pair in zip(value, view, strict=True)]
        return lambda arrays: [part(arrays) for part in parts]
    if not isinstance(view, View):
        return lambda _: view
    dtype = np.dtype(value.dtype.name.lower())
    if view.number is not None:  # it may be a float64 setting, which its buffer has rounded
        tensor = as_tensor(np.full(view.shape, view.number), dtype)
        return lambda _: tensor
    reads.append(view)
    return lambda arrays: as_tensor(next(arrays), dtype)


def borrowed(*operands: Any, operator: Operator, graph: Graph, draws: bool = False) -> Any:
    """The rule that calls Paddle's kernel. One that ``draws`` runs in order, even if unused."""
    kernel, attributes = getattr(operators, operator.name.removesuffix("_")), operator.op.attrs()
    settings = [attributes[name] for name in operator.op.get_attr_names() if name in attributes]
    reads: list[View] = []
    makers = [_argument(*pair, reads) for pair in zip(operator.operands, operands, strict=True)]
    results = [
        None if x is None else graph.new(fixed_shape(operator, x), is_effect=draws)
        for x in operator.results
    ]
    writes = [*flat(results)]

    def run(*arrays: np.ndarray) -> None:
        targets, sources = iter(arrays), iter(arrays[len(writes) :])
        found = kernel(*(make(sources) for make in makers), *settings)
        found = found if isinstance(found, tuple | list) else [found]
        for view, tensor in zip(results, found, strict=True):
            if view is not None:
                next(targets)[...] = tensor.numpy().reshape(view.shape)

    writes[0].buffer.work = Call(run, (*writes, *reads))
    for view in writes[1:]:
        view.buffer.needs = writes[0].buffer
    graph.draws_from_paddle |= draws
    return (*results,)


RULES: dict[str, Callable[..., Any]] = dict.fromkeys(
    (*_WITH_GRADIENTS, *(f"{name}_grad" for name in _WITH_GRADIENTS), *_SINGLE, *_IN_PLACE),
    borrowed,
)
