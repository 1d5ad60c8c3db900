"""Arithmetic, comparisons and functions, with their gradients. ``g`` is the result's gradient."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from oarlock.backend.private import operators
from oarlock.compiler import operations as ops
from oarlock.compiler.graph import EXACT, View
from oarlock.compiler.rules.borrowed import as_tensor
from oarlock.compiler.rules.constants import number, require
from oarlock.compiler.rules.dtypes import check_whole
from oarlock.compiler.rules.shapes import typed

Rule = Callable[..., Any]


def sign(x: View) -> View:
    return (x > 0).where(1, (x < 0).where(-1, x.abs()))  # a NaN stays


def exp(x: View) -> View:
    """Paddle's vector code gives at least 3e-39, whose log is finite; its scalar code gives 0.

    Which places get which depends on the build, so Paddle is asked.
    """
    least = operators.exp(as_tensor(np.full(x.shape, -math.inf))).numpy()
    if not least.any():
        return x.exp()
    return x.exp().maximum(least.item(0) if least.all() else x.graph.constant(least))


def log1p(x: View) -> View:
    """log(1 + x). Scaling by x / ((1 + x) - 1) cancels the rounding error of 1 + x."""
    added = (1 + x) - 1
    return added.equal(x).where((1 + x).log(), added.equal(0).where(x, (1 + x).log() * x / added))


def expm1(x: View) -> View:
    return (x.abs() < 0.05).where(x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24))), x.exp() - 1)


def erf(x: View) -> View:
    """Abramowitz and Stegun, 7.1.26: within 1.5e-7."""
    t = 1 / (1 + 0.3275911 * x.abs())
    terms = (-1.453152027, 1.421413741, -0.284496736, 0.254829592)
    series = reduce(lambda total, term: (total + term) * t, terms, 1.061405429 * t)
    return sign(x) * (1 - series * (-x * x).exp())


def _root(x: View) -> View:
    """``x ** 0.5``, which differs from the square root at -inf and -0.0."""
    return x.equal(-math.inf).where(math.inf, x.sqrt().abs())


def power(x: View, y: View | float) -> View:
    exponent = y.number if isinstance(y, View) else y
    if exponent in (1, 2, 3):
        result = reduce(View.__mul__, [x] * int(exponent))
    else:
        result = _root(x) if exponent == 0.5 else 1 / x if exponent == -1 else x.power(y)
    return result * y.graph.constant(1).expand(y.shape) if isinstance(y, View) else result


def _truncated(x: View) -> View:
    return sign(x) * x.abs().floor()


def _cast(x: View, *, dtype: Any, operand_dtype: Any) -> View:
    if dtype.name == "BOOL":
        return x if operand_dtype.name == "BOOL" else 1 - x.equal(0)
    require(dtype.name != "UINT8" or operand_dtype == dtype, "a cast to uint8")
    if x.number is not None and operand_dtype.name != "FLOAT32":
        return x.graph.constant(typed(x.number, dtype)).expand(x.shape)
    require(operand_dtype.name != "FLOAT64" or "FLOAT" in dtype.name, "float64 cast to integers")
    return _truncated(x) if "INT" in dtype.name and "FLOAT" in operand_dtype.name else x


def _scale(
    x: View, factor: View, *, bias: float, bias_after_scale: bool, operand_dtype: Any
) -> View:
    if operand_dtype.name != "FLOAT32":
        are_whole = all(abs(n) < EXACT and n == int(n) for n in (number(factor), bias))
        require(are_whole, f"integers scaled or shifted by a fraction, or by {EXACT:,} or more")
        if bias:  # the result is checked, but may be small after a step that was rounded
            check_whole(x * factor if bias_after_scale else x + bias)
    if not bias_after_scale:
        return (x + bias) * factor
    are_constant = x.number is not None and factor.number is not None
    return x * factor + bias if are_constant else x.affine(factor, bias)


def _raised(x: View, y: View, *, operand_dtype: Any) -> View:
    is_exact = operand_dtype.name == "FLOAT32" or y.number in (1, 2, 3)
    require(is_exact, "a power of integers other than a square or a cube")
    return power(x, y)


def _clip(x: View, low: View, high: View, *, operand_dtype: Any) -> View:
    if operand_dtype.name != "FLOAT32":
        low, high = (x.graph.constant(int(number(bound))) for bound in (low, high))
    if low.number is None or high.number is None or low.number > high.number:
        ops.check(low > high, 0, 1, "The lower bound of clip is above its upper bound")
    return x.maximum(low).minimum(high)


def _round(x: View, *, decimals: int = 0) -> View:
    require(decimals == 0, "round with decimals")
    return x.round()


def _pair(slopes: Callable[..., tuple[View, View]]) -> Rule:
    """Makes the gradient rule of a binary operator, summing over broadcast axes."""

    def rule(x: View, y: View, *rest: View) -> tuple[View, ...]:
        grads = (grad.expand(rest[-1].shape) for grad in slopes(x, y, *rest))
        return tuple(
            ops.unbroadcast(grad, like.shape) for grad, like in zip(grads, (x, y), strict=True)
        )

    return rule


def _larger(x: View, y: View, g: View) -> tuple[View, View]:
    """Gradients of ``maximum``. Ties split the gradient equally."""
    tie = 0.5 * x.equal(y)
    return g * ((x > y) + tie), g * ((x < y) + tie)


def _power_slopes(x: View, y: View, g: View) -> tuple[View, View]:
    by_base = y.equal(0).where(0, g * y * power(x, y - 1))
    return by_base, (x.equal(0) * (y >= 0)).where(0, g * power(x, y) * x.log())


def _masked_fill_grad(x: View, mask: View, value: View, g: View, *, operator: Any) -> View:
    # Paddle's kernel does not give the sum over the filled places that one would expect.
    require(operator.results[1] is None, "the gradient of the value that masked_fill sets")
    return ops.unbroadcast(mask.where(0, g), x.shape)


def _truth(x: View) -> View:
    return 1 - x.equal(0)


def _bitwise_not(x: View, *, operand_dtype: Any) -> View:
    return 1 - x if operand_dtype.name == "BOOL" else -1 - x


RULES: dict[str, Rule] = {
    "add": lambda x, y, *, operand_dtype: x.maximum(y) if operand_dtype.name == "BOOL" else x + y,
    "add_grad": _pair(lambda x, y, g: (g, g)),
    "add_n": lambda parts: reduce(View.__add__, parts),
    "subtract": lambda x, y: x - y,
    "subtract_grad": _pair(lambda x, y, g: (g, -g)),
    "multiply": lambda x, y: x * y,
    "multiply_grad": _pair(lambda x, y, g: (g * y, g * x)),
    "divide": lambda x, y: x / y,
    "divide_grad": _pair(lambda x, y, out, g: (g / y, -g * out / y)),
    "lerp": lambda x, y, weight: x + weight * (y - x),
    "lerp_grad": _pair(lambda x, y, weight, out, g: (g * (1 - weight), g * weight)),
    "scale": _scale,
    "pow": lambda x, *, y: power(x, y),
    "pow_grad": lambda x, g, *, y: (
        g * y * power(x, y - 1) if y else g.graph.constant(0).expand(g.shape)
    ),
    "elementwise_pow": _raised,
    "elementwise_pow_grad": _pair(_power_slopes),
    "maximum": lambda x, y: x.maximum(y),
    "maximum_grad": _pair(_larger),
    "minimum": lambda x, y: x.minimum(y),
    "minimum_grad": _pair(lambda x, y, g: _larger(y, x, g)),
    "clip": _clip,
    "clip_grad": lambda x, g, low, high: ((x >= low) * (x <= high)).where(g, 0),
    "where": lambda condition, x, y: condition.where(x, y),
    "where_grad": lambda c, x, y, g: _pair(lambda *_: (c.where(g, 0), c.where(0, g)))(x, y, g),
    "masked_fill": lambda x, mask, value: mask.where(value, x),
    "masked_fill_grad": _masked_fill_grad,
    "cast": _cast,
    # Comparisons
    "less_than": lambda x, y: x < y,
    "less_equal": lambda x, y: x <= y,
    "greater_than": lambda x, y: x > y,
    "greater_equal": lambda x, y: x >= y,
    "equal": lambda x, y: x.equal(y),
    "not_equal": lambda x, y: 1 - x.equal(y),
    "isnan": lambda x: 1 - x.equal(x),
    "isinf": lambda x: x.abs().equal(math.inf),
    "isfinite": lambda x: x.abs() < math.inf,
    "logical_not": lambda x: x.equal(0),
    "logical_and": lambda x, y: _truth(x) * _truth(y),
    "logical_or": lambda x, y: _truth(x).maximum(_truth(y)),
    "logical_xor": lambda x, y: (_truth(x) - _truth(y)).abs(),
    "bitwise_not": _bitwise_not,
    "bitwise_and": lambda x, y: x * y,
    "bitwise_or": lambda x, y: x.maximum(y),
    "bitwise_xor": lambda x, y: (x - y).abs(),
    # Functions
    "abs": lambda x: x.abs(),
    "abs_grad": lambda x, g: x.equal(0).where(0, g * (x / x.abs())),
    "sign": sign,
    "floor": lambda x: x.floor(),
    "ceil": lambda x: -(-x).floor(),
    "round": _round,
    "trunc": _truncated,
    **{f"{name}_grad": lambda g: g * 0 for name in ("floor", "ceil", "round")},
    "trunc_grad": lambda g: g.graph.constant(0).expand(g.shape),
    "square": lambda x: x * x,
    "square_grad": lambda x, g: g * 2 * x,
    "sqrt": lambda x: x.sqrt(),
    "sqrt_grad": lambda out, g: g * 0.5 / out,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "rsqrt_grad": lambda out, g: g * -0.5 * out * out * out,
    "reciprocal": lambda x: 1 / x,
    "reciprocal_grad": lambda out, g: -g * out * out,
    "exp": exp,
    "exp_grad": lambda out, g: g * out,
    "expm1": expm1,
    "expm1_grad": lambda out, g: g * (out + 1),
    "log": lambda x: x.log(),
    "log_grad": lambda x, g: g / x,
    "log2": lambda x: x.log() / math.log(2),
    "log2_grad": lambda x, g: g / (x * math.log(2)),
    "log10": lambda x: x.log() / math.log(10),
    "log10_grad": lambda x, g: g / (x * math.log(10)),
    "log1p": log1p,
    "log1p_grad": lambda x, g: g / (1 + x),
    "sin": lambda x: x.sin(),
    "sin_grad": lambda x, g: g * x.cos(),
    "cos": lambda x: x.cos(),
    "cos_grad": lambda x, g: -g * x.sin(),
    "atanh": lambda x: 0.5 * (log1p(x) - log1p(-x)),
    "atanh_grad": lambda x, g: g / (1 - x * x),
    "erf": erf,
    "erf_grad": lambda x, g: g * (2 / math.sqrt(math.pi)) * (-x * x).exp(),
}
