"""Reductions and softmax."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.compiler import operations as ops
from oarlock.compiler.graph import View
from oarlock.compiler.rules.constants import require, whole, wholes
from oarlock.compiler.rules.dtypes import check_whole
from oarlock.compiler.rules.elementwise import power, sign
from oarlock.compiler.rules.shapes import flip
from oarlock.kernels.vector import MAXIMUM, MINIMUM, MULTIPLY


def _axes(x: View, axes: Any) -> list[int]:
    """The axes as non-negative integers. None or an empty list means all axes."""
    rank = len(x.shape)
    return [axis % rank for axis in wholes(axes or []) if rank] or [*range(rank)]


def _kept(result: View, x: View, axes: Any) -> View:
    """A reduction's result or gradient, with the reduced axes back at length 1."""
    axes = _axes(x, axes)
    return ops.reshape(result, [1 if axis in axes else n for axis, n in enumerate(x.shape)])


def _fold(fold: int) -> Callable[..., View]:
    """The axes are an operand of some operators, and an attribute of others."""
    return lambda x, axes=None, *, axis=None: ops.reduce(x, _axes(x, axes or axis), fold)


def _of_flags(fold: int) -> Callable[..., View]:
    def rule(x: View, *, axis: Sequence[int], operand_dtype: Any) -> View:
        # For numbers, the IR gives the result their dtype, while eager Paddle gives bool.
        require(operand_dtype.name == "BOOL", "any or all on numbers that are not cast to bool")
        return ops.reduce(x, _axes(x, axis), fold)

    return rule


def _sum(x: View, axes: Any, *, operand_dtype: Any, operator: Any) -> View:
    dtype = operator.results[0].dtype
    is_count = dtype.name.startswith("INT") and operand_dtype.name != "FLOAT32"
    require(is_count or dtype.name == "FLOAT32", "a sum that also casts")
    if operand_dtype.name.startswith("INT"):  # a small total may hide a large partial sum
        check_whole(ops.reduce(x.abs(), _axes(x, axes)))
    return ops.reduce(x, _axes(x, axes))


def _frobenius_grad(x: View, out: View, g: View, axes: Any, *, reduce_all: bool) -> View:
    out, g = (_kept(each, x, None if reduce_all else axes) for each in (out, g))
    return x / (out + 1e-12) * g


def mean(x: View, axes: Any = None) -> View:
    total = ops.reduce(x, _axes(x, axes))
    return total / (x.size // total.size)


def _mean_grad(x: View, g: View, axes: Any = None) -> View:
    return (_kept(g, x, axes) / (x.size // g.size)).expand(x.shape)


def _extreme_grad(x: View, out: View, g: View, axes: Any = None, *, axis: Any = None) -> View:
    """Gradient of max or min. Ties split the gradient equally."""
    hits = x.equal(_kept(out, x, axes := axes or axis))
    return hits * (_kept(g, x, axes) / ops.reduce(hits, _axes(x, axes)))


def _shifted(x: View, axes: Sequence[int]) -> tuple[View, View]:
    """Returns ``x - max(x)`` and ``max(x)`` over ``axes``."""
    top = ops.reduce(x, axes, MAXIMUM)
    return x - top, top


def _floored(x: View, axis: int) -> View:
    """Paddle's CPU kernels keep each logit within 64 of the largest, so no probability is 0."""
    return _shifted(x, [axis])[0].maximum(-64)


def softmax(x: View, *, axis: int) -> View:
    powers = _floored(x, axis).exp()
    return powers * (1 / ops.reduce(powers, [axis]))


def softmax_grad(out: View, g: View, *, axis: int) -> View:
    return out * (g - ops.reduce(g * out, [axis]))


def log_softmax(x: View, *, axis: int) -> View:
    shifted = _floored(x, axis)
    return shifted - ops.reduce(shifted.exp(), [axis]).log()


def _logsumexp(x: View, *, axis: Sequence[int]) -> View:
    shifted, top = _shifted(x, _axes(x, axis))
    return ops.reduce(shifted.exp(), _axes(x, axis)).log() + top


def _argmax(x: View, axis: View, *, flatten: bool) -> View:
    return ops.argmax(*((ops.reshape(x, [x.size]), 0) if flatten else (x, whole(axis))))


def _cumsum(x: View, axis: View, *, flatten: bool, exclusive: bool, reverse: bool) -> View:
    require(not exclusive, "an exclusive cumsum")
    x, along = (ops.reshape(x, [x.size]), 0) if flatten else (x, whole(axis))
    turned = [along] * reverse
    return flip(ops.cumsum(flip(x, axis=turned), along), axis=turned)


def _norm(x: View, *, porder: float, axis: int, asvector: bool) -> View:
    require(0 < porder < math.inf, f"the norm of order {porder}")
    sums = ops.reduce(power(x.abs(), porder), _axes(x, [] if asvector else [axis]))
    return power(sums, 1 / porder)


def _norm_grad(x: View, out: View, g: View, *, porder: float, axis: int, asvector: bool) -> View:
    out, g = (_kept(each, x, [] if asvector else [axis]) for each in (out, g))
    return out.equal(0).where(0, g * sign(x) * power(x.abs() / out, porder - 1))


RULES: dict[str, Callable[..., Any]] = {
    "sum": _sum,
    "sum_grad": lambda x, g, axes: _kept(g, x, axes).expand(x.shape),
    **dict.fromkeys(("mean", "mean_all"), mean),
    **dict.fromkeys(("mean_grad", "mean_all_grad"), _mean_grad),
    "prod": _fold(MULTIPLY),
    "prod_grad": lambda x, out, g, axes: _kept(g * out, x, axes) / x,
    **dict.fromkeys(("max", "amax"), _fold(MAXIMUM)),
    **dict.fromkeys(("min", "amin"), _fold(MINIMUM)),
    **dict.fromkeys(("max_grad", "min_grad", "amax_grad", "amin_grad"), _extreme_grad),
    "any": _of_flags(MAXIMUM),
    "all": _of_flags(MINIMUM),
    "argmax": _argmax,
    "argmin": lambda x, axis, *, flatten: _argmax(-x, axis, flatten=flatten),
    "cumsum": _cumsum,
    "cumsum_grad": lambda x, g, axis, *, flatten, exclusive, reverse: _cumsum(
        g, axis, flatten=flatten, exclusive=exclusive, reverse=not reverse
    ),
    "softmax": softmax,
    "softmax_grad": softmax_grad,
    "log_softmax": log_softmax,
    "log_softmax_grad": lambda out, g, *, axis: g - out.exp() * ops.reduce(g, [axis]),
    "logsumexp": _logsumexp,
    "logsumexp_grad": lambda x, out, g, *, axis: (
        _kept(g, x, axis) * (x - _kept(out, x, axis)).exp()
    ),
    "frobenius_norm": lambda x, axes, *, reduce_all: ops.reduce(
        x * x, _axes(x, None if reduce_all else axes)
    ).sqrt(),
    "frobenius_norm_grad": _frobenius_grad,
    "squared_l2_norm": lambda x: ops.reduce(x * x, _axes(x, None)),
    "squared_l2_norm_grad": lambda x, g: g * x * 2,
    "p_norm": _norm,
    "p_norm_grad": _norm_grad,
}
