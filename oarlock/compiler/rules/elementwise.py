"""Arithmetic, comparisons and activations, with their gradients. ``g`` is the result's gradient."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from oarlock.compiler.graph import View
from oarlock.compiler.operations import unbroadcast
from oarlock.compiler.rules.constants import require

Rule = Callable[..., Any]


def sign(x: View) -> View:
    return (x > 0) - (x < 0)


def softplus(x: View) -> View:
    return x.relu() + log1p((-x.abs()).exp())


def log1p(x: View) -> View:
    """log(1 + x). Scaling by x / ((1 + x) - 1) cancels the rounding error of 1 + x."""
    added = (1 + x) - 1
    return added.equal(x).where((1 + x).log(), added.equal(0).where(x, (1 + x).log() * x / added))


def expm1(x: View) -> View:
    return (x.abs() < 0.05).where(x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24))), x.exp() - 1)


def _erf(x: View) -> View:
    """Abramowitz and Stegun, 7.1.26: within 1.5e-7."""
    t = 1 / (1 + 0.3275911 * x.abs())
    terms = (-1.453152027, 1.421413741, -0.284496736, 0.254829592)
    series = reduce(lambda total, term: (total + term) * t, terms, 1.061405429 * t)
    return sign(x) * (1 - series * (-x * x).exp())


def power(x: View, y: View | float) -> View:
    exponent = y.number if isinstance(y, View) else y
    if exponent in (1, 2, 3):
        result = reduce(View.__mul__, [x] * int(exponent))
    else:
        result = x.sqrt() if exponent == 0.5 else 1 / x if exponent == -1 else x.power(y)
    return result * y.graph.constant(1).expand(y.shape) if isinstance(y, View) else result


def _gelu_parts(x: View, approximate: bool) -> tuple[View, View]:
    """The Gaussian CDF that GELU multiplies ``x`` by, and its derivative."""
    if not approximate:
        return 0.5 + 0.5 * _erf(x * 0.5**0.5), (x * x * -0.5).exp() / math.sqrt(2 * math.pi)
    root = math.sqrt(2 / math.pi)
    inner = (root * x * (1 + 0.044715 * x * x)).tanh()
    return 0.5 + 0.5 * inner, (1 - inner * inner) * (0.5 * root) * (1 + 3 * 0.044715 * x * x)


def _gelu_grad(x: View, g: View, *, approximate: bool) -> View:
    share, slope = _gelu_parts(x, approximate)
    return g * (share + x * slope)


def _mish_grad(x: View, g: View) -> View:
    share = softplus(x).tanh()
    return g * (share + x * (1 - share * share) * x.sigmoid())


def _between(x: View, low: View | float, high: View | float) -> View:
    return (x > low) * (x < high)


def _truncated(x: View) -> View:
    return sign(x) * x.abs().floor()


def _cast(x: View, *, dtype: Any, operand_dtype: Any) -> View:
    if dtype.name == "BOOL":
        return x if operand_dtype.name == "BOOL" else 1 - x.equal(0)
    require(dtype.name != "UINT8" or operand_dtype == dtype, "a cast to uint8")
    return _truncated(x) if "INT" in dtype.name and "FLOAT" in operand_dtype.name else x


def _scale(x: View, factor: View, *, bias: float, bias_after_scale: bool) -> View:
    return x * factor + bias if bias_after_scale else (x + bias) * factor


def _round(x: View, *, decimals: int = 0) -> View:
    require(decimals == 0, "round with decimals")
    return x.round()


def _pair(slopes: Callable[..., tuple[View, View]]) -> Rule:
    """Makes the gradient rule of a binary operator, summing over broadcast axes."""

    def rule(x: View, y: View, *rest: View) -> tuple[View, ...]:
        grads = (grad.expand(rest[-1].shape) for grad in slopes(x, y, *rest))
        return tuple(
            unbroadcast(grad, like.shape) for grad, like in zip(grads, (x, y), strict=True)
        )

    return rule


def _larger(x: View, y: View, g: View) -> tuple[View, View]:
    """Gradients of ``maximum``. Ties split the gradient equally."""
    share = (x > y) + 0.5 * x.equal(y)
    return g * share, g * (1 - share)


def _power_slopes(x: View, y: View, g: View) -> tuple[View, View]:
    by_base = y.equal(0).where(0, g * y * power(x, y - 1))
    return by_base, (x.equal(0) * (y >= 0)).where(0, g * power(x, y) * x.log())


def _truth(x: View) -> View:
    return 1 - x.equal(0)


def _on_flags(function: Callable[[View, View], View]) -> Rule:
    def rule(x: View, y: View, *, operand_dtype: Any) -> View:
        require(operand_dtype.name == "BOOL", "bitwise operators on integers")
        return function(x, y)

    return rule


def _bitwise_not(x: View, *, operand_dtype: Any) -> View:
    return 1 - x if operand_dtype.name == "BOOL" else -1 - x


RULES: dict[str, Rule] = {
    "add": lambda x, y: x + y,
    "add_grad": _pair(lambda x, y, g: (g, g)),
    "add_n": lambda parts: reduce(View.__add__, parts),
    "subtract": lambda x, y: x - y,
    "subtract_grad": _pair(lambda x, y, g: (g, -g)),
    "multiply": lambda x, y: x * y,
    "multiply_grad": _pair(lambda x, y, g: (g * y, g * x)),
    "divide": lambda x, y: x / y,
    "divide_grad": _pair(lambda x, y, out, g: (g / y, -g * out / y)),
    "floor_divide": lambda x, y: (x / y).floor(),
    "remainder": lambda x, y: x - (x / y).floor() * y,
    "remainder_grad": _pair(lambda x, y, g: (g, -g * (x / y).floor())),
    "scale": _scale,
    "pow": lambda x, *, y: power(x, y),
    "pow_grad": lambda x, g, *, y: g * y * power(x, y - 1) if y else g * 0,
    "elementwise_pow": power,
    "elementwise_pow_grad": _pair(_power_slopes),
    "maximum": lambda x, y: x.maximum(y),
    "maximum_grad": _pair(_larger),
    "minimum": lambda x, y: x.minimum(y),
    "minimum_grad": _pair(lambda x, y, g: _larger(y, x, g)),
    "clip": lambda x, low, high: x.maximum(low).minimum(high),
    "clip_grad": lambda x, g, low, high: g.gate((x >= low) * (x <= high)),
    "where": lambda condition, x, y: condition.where(x, y),
    "where_grad": lambda c, x, y, g: _pair(lambda *_: (c.where(g, 0), c.where(0, g)))(x, y, g),
    "masked_fill": lambda x, mask, value: mask.where(value, x),
    "masked_fill_grad": lambda x, m, v, g: _pair(lambda *_: (m.where(0, g), m.where(g, 0)))(
        x, v, g
    ),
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
    "bitwise_and": _on_flags(lambda x, y: x * y),
    "bitwise_or": _on_flags(lambda x, y: x.maximum(y)),
    "bitwise_xor": _on_flags(lambda x, y: (x - y).abs()),
    # Functions
    "abs": lambda x: x.abs(),
    "abs_grad": lambda x, g: g * sign(x),
    "sign": sign,
    "floor": lambda x: x.floor(),
    "ceil": lambda x: -(-x).floor(),
    "round": _round,
    "trunc": _truncated,
    **{f"{name}_grad": lambda g: g * 0 for name in ("floor", "ceil", "round", "trunc")},
    "square": lambda x: x * x,
    "square_grad": lambda x, g: g * 2 * x,
    "sqrt": lambda x: x.sqrt(),
    "sqrt_grad": lambda out, g: g * 0.5 / out,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "rsqrt_grad": lambda out, g: g * -0.5 * out * out * out,
    "reciprocal": lambda x: 1 / x,
    "reciprocal_grad": lambda out, g: -g * out * out,
    "exp": lambda x: x.exp(),
    "exp_grad": lambda out, g: g * out,
    "expm1": expm1,
    "expm1_grad": lambda out, g: g * (out + 1),
    "log": lambda x: x.log(),
    "log_grad": lambda x, g: g / x,
    "log2": lambda x: x.log() / math.log(2),
    "log2_grad": lambda x, g: g / (x * math.log(2)),
    "log1p": log1p,
    "log1p_grad": lambda x, g: g / (1 + x),
    "sin": lambda x: x.sin(),
    "sin_grad": lambda x, g: g * x.cos(),
    "cos": lambda x: x.cos(),
    "cos_grad": lambda x, g: -g * x.sin(),
    "atanh": lambda x: 0.5 * (log1p(x) - log1p(-x)),
    "atanh_grad": lambda x, g: g / (1 - x * x),
    "erf": _erf,
    "erf_grad": lambda x, g: g * (2 / math.sqrt(math.pi)) * (-x * x).exp(),
    # Activations
    "relu": lambda x: x.relu(),
    "relu_grad": lambda out, g: g.gate(out),
    "relu6": lambda x: x.relu().minimum(6),
    "relu6_grad": lambda out, g: g.gate(_between(out, 0, 6)),
    "leaky_relu": lambda x, *, negative_slope: (x > 0).where(x, x * negative_slope),
    "leaky_relu_grad": lambda x, g, *, negative_slope: (x > 0).where(g, g * negative_slope),
    "tanh": lambda x: x.tanh(),
    "tanh_grad": lambda out, g: g * (1 - out * out),
    "sigmoid": lambda x: x.sigmoid(),
    "sigmoid_grad": lambda out, g: g * out * (1 - out),
    "logsigmoid": lambda x: -softplus(-x),
    "logsigmoid_grad": lambda x, g: g * (-x).sigmoid(),
    "softplus": lambda x, *, beta, threshold: (x * beta > threshold).where(
        x, softplus(x * beta) / beta
    ),
    "softplus_grad": lambda x, g, *, beta, threshold: (x * beta > threshold).where(
        g, g * (x * beta).sigmoid()
    ),
    "softsign": lambda x: x / (1 + x.abs()),
    "softsign_grad": lambda x, g: g / power(1 + x.abs(), 2),
    "elu": lambda x, *, alpha: (x > 0).where(x, alpha * expm1(x)),
    "elu_grad": lambda x, out, g, *, alpha: (x > 0).where(g, g * (out + alpha)),
    "celu": lambda x, *, alpha: (x > 0).where(x, alpha * expm1(x / alpha)),
    "celu_grad": lambda x, g, *, alpha: (x > 0).where(g, g * (x / alpha).exp()),
    "selu": lambda x, *, scale, alpha: scale * (x > 0).where(x, alpha * expm1(x)),
    "selu_grad": lambda out, g, *, scale, alpha: g * (out > 0).where(scale, out + scale * alpha),
    "gelu": lambda x, *, approximate: x * _gelu_parts(x, approximate)[0],
    "gelu_grad": _gelu_grad,
    **{name: lambda x: x * x.sigmoid() for name in ("silu", "swish")},
    **{
        name: lambda x, *rest: rest[-1] * (s := x.sigmoid()) * (1 + x * (1 - s))
        for name in ("silu_grad", "swish_grad")
    },
    "mish": lambda x: x * softplus(x).tanh(),
    "mish_grad": _mish_grad,
    "hardtanh": lambda x, *, t_min, t_max: x.maximum(t_min).minimum(t_max),
    "hardtanh_grad": lambda x, g, *, t_min, t_max: g.gate(_between(x, t_min, t_max)),
    "hardsigmoid": lambda x, *, slope, offset: (x * slope + offset).relu().minimum(1),
    "hardsigmoid_grad": lambda out, g, *, slope: (g * slope).gate(_between(out, 0, 1)),
    "hardswish": lambda x: x * (x + 3).relu().minimum(6) / 6,
    "hardswish_grad": lambda x, g: g * (x < 3).where((x / 3 + 0.5).gate(x + 3), 1),
}
