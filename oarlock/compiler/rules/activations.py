"""Activations, with their gradients. ``g`` is the result's gradient."""

import math
from collections.abc import Callable
from typing import Any

from oarlock.compiler.graph import View
from oarlock.compiler.rules.elementwise import erf, exp, expm1, log1p, power


def softplus(x: View) -> View:
    return x.relu() + log1p((-x.abs()).exp())


def _gelu_parts(x: View, approximate: bool) -> tuple[View, View]:
    """The Gaussian CDF that GELU multiplies ``x`` by, and its derivative."""
    if not approximate:
        return 0.5 + 0.5 * erf(x * 0.5**0.5), (x * x * -0.5).exp() / math.sqrt(2 * math.pi)
    root = math.sqrt(2 / math.pi)
    inner = (root * x * (1 + 0.044715 * x * x)).tanh()
    return 0.5 + 0.5 * inner, (1 - inner * inner) * (0.5 * root) * (1 + 3 * 0.044715 * x * x)


def _gelu_grad(x: View, g: View, *, approximate: bool) -> View:
    share, slope = _gelu_parts(x, approximate)
    return g * (share + x * slope)


def _mish_grad(x: View, g: View) -> View:
    share = softplus(x).tanh()
    return g * (share + x * (1 - share * share) * x.sigmoid())


def _above_minus_infinity(x: View, result: View) -> View:
    """Paddle's log_sigmoid subtracts infinities there."""
    return x.equal(-math.inf).where(math.nan, result)


def _between(x: View, low: View | float, high: View | float) -> View:
    return (x > low) * (x < high)


RULES: dict[str, Callable[..., Any]] = {
    "relu": lambda x: x.relu(),
    "relu_grad": lambda out, g: g.gate(out),
    "relu6": lambda x: x.maximum(0).minimum(6),
    "relu6_grad": lambda out, g: g.gate(_between(out, 0, 6)),
    "leaky_relu": lambda x, *, negative_slope: (x > 0).where(x, x * negative_slope),
    "leaky_relu_grad": lambda x, g, *, negative_slope: g * (x < 0).where(negative_slope, x >= 0),
    "tanh": lambda x: x.tanh(),
    "tanh_grad": lambda out, g: g * (1 - out * out),
    "sigmoid": lambda x: x.sigmoid(),
    "sigmoid_grad": lambda out, g: g * out * (1 - out),
    "logsigmoid": lambda x: _above_minus_infinity(x, -softplus(-x)),
    "logsigmoid_grad": lambda x, g: _above_minus_infinity(x, g * (-x).sigmoid()),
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
    "celu_grad": lambda x, g, *, alpha: g * ((x > 0) + (x / alpha).exp() * (x <= 0)),
    "selu": lambda x, *, scale, alpha: scale * (x > 0).where(x, alpha * expm1(x)),
    "selu_grad": lambda out, g, *, scale, alpha: g * (out <= 0).where(out + scale * alpha, scale),
    "gelu": lambda x, *, approximate: x * _gelu_parts(x, approximate)[0],
    "gelu_grad": _gelu_grad,
    **{name: lambda x: x * x.sigmoid() for name in ("silu", "swish")},
    "silu_grad": lambda x, out, g: g / (1 + (e := exp(-x))) * (1 + x * e / (1 + e)),
    "swish_grad": lambda x, g: g * ((out := x * (s := x.sigmoid())) + s * (1 - out)),
    "mish": lambda x: x * softplus(x).tanh(),
    "mish_grad": _mish_grad,
    "hardtanh": lambda x, *, t_min, t_max: x.maximum(t_min).minimum(t_max),
    "hardtanh_grad": lambda x, g, *, t_min, t_max: g.gate(_between(x, t_min, t_max)),
    "hardsigmoid": lambda x, *, slope, offset: (x * slope + offset).maximum(0).minimum(1),
    "hardsigmoid_grad": lambda out, g, *, slope: (g * slope).gate(_between(out, 0, 1)),
    "hardswish": lambda x: x * (x + 3).maximum(0).minimum(6) / 6,
    "hardswish_grad": lambda x, g: g * ((x / 3 + 0.5) * _between(x, -3, 3) + (x >= 3)),
}
