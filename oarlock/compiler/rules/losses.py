"""The losses that Paddle has as single operators."""

from collections.abc import Callable
from typing import Any

from oarlock.compiler import operations as ops
from oarlock.compiler.graph import View
from oarlock.compiler.rules.activations import softplus
from oarlock.compiler.rules.constants import require
from oarlock.compiler.rules.indexing import one_hot
from oarlock.compiler.rules.reductions import log_softmax


def _huber(x: View, label: View, *, delta: float) -> tuple[View, View]:
    residual = label - x
    clipped = residual.maximum(-delta).minimum(delta)
    return clipped * (residual - 0.5 * clipped), residual


def _huber_grad(residual: View, g: View, *, delta: float) -> tuple[View, View]:
    grad = g * (residual > -delta).where(residual.minimum(delta), -delta)
    return -grad, grad


def _targets(label: View, like: View, ignore_index: int, axis: int) -> View:
    """One-hot rows; an ignored label gives a row of zeros."""
    count = like.shape[axis]
    label = ops.reshape(
        label, [1 if i == axis % len(like.shape) else n for i, n in enumerate(like.shape)]
    )
    ignored = label.equal(ignore_index)
    ops.check(ignored.where(0, label), 0, count, f"A label is out of range for {count} classes")
    return ignored.where(0, one_hot(label, count, axis))


def _cross_entropy(
    logits: View, label: View, *, soft_label: bool, use_softmax: bool, ignore_index: int, axis: int
) -> tuple[View, View]:
    require(use_softmax, "cross_entropy with use_softmax=False")
    logs = log_softmax(logits, axis=axis)
    terms = (
        label * logs if soft_label else _targets(label, logits, ignore_index, axis).where(logs, 0)
    )
    return logs.exp(), -ops.reduce(terms, [axis])


def _cross_entropy_grad(
    label: View, shares: View, g: View, *, soft_label: bool, ignore_index: int, axis: int
) -> View:
    if soft_label:
        return g * (shares - label)
    targets = _targets(label, shares, ignore_index, axis)
    return ops.reduce(targets, [axis]).where(g * (shares - targets), 0)


def _nll(
    x: View, label: View, weight: View | None, *, ignore_index: int, reduction: str
) -> tuple[View, View]:
    require(weight is None, "nll_loss with weights")
    targets, everything = _targets(label, x, ignore_index, 1), range(len(x.shape))
    losses = -ops.reduce(targets.where(x, 0), [1] if reduction == "none" else everything)
    count = ops.reduce(targets, everything)
    return losses / count.maximum(1) if reduction == "mean" else losses, count


def _nll_grad(
    x: View, label: View, weight: None, count: View, g: View, *, ignore_index: int, reduction: str
) -> View:
    if reduction == "none":
        g = ops.reshape(g, [x.shape[0], 1, *x.shape[2:]])
    g = g / count.maximum(1) if reduction == "mean" else g
    return _targets(label, x, ignore_index, 1).where(-g, 0)


def _logistic(
    x: View, label: View, weight: View | None, *, normalize: bool, ignore_index: int
) -> View:
    require(weight is None and not normalize, "binary_cross_entropy_with_logits with pos_weight")
    return label.equal(ignore_index).where(0, softplus(x) - x * label)


def _logistic_grad(x: View, label: View, weight: None, g: View, *, ignore_index: int) -> View:
    """At a logit of exactly 0, Paddle's kernel takes -0.5 for the sigmoid."""
    return label.equal(ignore_index).where(0, g * (x.equal(0).where(-0.5, x.sigmoid()) - label))


def _kl(x: View, label: View, *, reduction: str, log_target: bool) -> View:
    require(reduction == "none", f"kldiv_loss with reduction={reduction}")
    return (
        label.exp() * (label - x)
        if log_target
        else (label <= 0).where(0, label * (label.log() - x))
    )


RULES: dict[str, Callable[..., Any]] = {
    "huber_loss": _huber,
    "huber_loss_grad": _huber_grad,
    "cross_entropy_with_softmax": _cross_entropy,
    "cross_entropy_with_softmax_grad": _cross_entropy_grad,
    "nll_loss": _nll,
    "nll_loss_grad": _nll_grad,
    "sigmoid_cross_entropy_with_logits": _logistic,
    "sigmoid_cross_entropy_with_logits_grad": _logistic_grad,
    "bce_loss": lambda x, label: (
        (label - 1) * (1 - x).log().maximum(-100) - label * x.log().maximum(-100)
    ),
    "bce_loss_grad": lambda x, label, g: g * (x - label) / ((1 - x) * x).maximum(1e-12),
    "kldiv_loss": _kl,
    "kldiv_loss_grad": lambda x, label, g, *, log_target: (
        -g * label.exp() if log_target else (label <= 0).where(0, -g * label)
    ),
}
