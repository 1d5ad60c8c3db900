"""Layer, group and batch normalisation."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.compiler import operations as ops
from oarlock.compiler.graph import Code, View
from oarlock.compiler.rules.constants import require
from oarlock.compiler.rules.layers import as_rows, channels, store
from oarlock.kernels import loop


def _kernel(
    kind: Any, x: View, by_column: bool, inputs: Sequence[View], shapes: Any, *last: int
) -> list[View]:
    """Runs one of ``kernels.norm`` on a matrix, and gives its results, which have ``shapes``."""
    given = [*map(ops.contiguous, (x, *inputs))]
    first, *others = results = [x.graph.new(shape) for shape in shapes]
    first.buffer.work = Code([[kind, *x.shape, by_column, *given, *results, *last]])
    for other in others:
        other.buffer.needs = first.buffer
    return results


def _moments(x: View, by_column: bool) -> list[View]:
    return _kernel(loop.moments, x, by_column, [], [[x.shape[by_column]]] * 2)


def _of_columns(x: View, weights: View | None, usual: float) -> View:
    return x.graph.constant([usual] * x.shape[1]) if weights is None else weights


def _standardised(
    x: View, by_column: bool, middle: View, inverse: View, scale: View | None, bias: View | None
) -> View:
    inputs = [middle, inverse, _of_columns(x, scale, 1.0), _of_columns(x, bias, 0.0)]
    return _kernel(loop.standardise, x, by_column, inputs, [x.shape])[0]


def _gradients(
    x: View, by_column: bool, statistics: Sequence[View], scale: View | None, g: View, own: bool
) -> list[View]:
    """Of x, the scale and the bias. With ``own``, the mean and the inverse were of x itself."""
    inputs, shapes = [*statistics, _of_columns(x, scale, 1.0), g], [x.shape, *[x.shape[1:]] * 2]
    return _kernel(loop.norm_gradients, x, by_column, inputs, shapes, own)


def _layer_norm(
    x: View, scale: View | None, bias: View | None, *, epsilon: float, begin_norm_axis: int
) -> tuple[View, View, View]:
    x = ops.contiguous(as_rows(x, begin_norm_axis))
    middle, variance = _moments(x, False)
    inverse = 1 / (variance + epsilon).sqrt()
    return _standardised(x, False, middle, inverse, scale, bias), middle, variance


def _layer_norm_grad(*operands: Any, epsilon: float, begin_norm_axis: int) -> tuple[View, ...]:
    x, scale, _, middle, variance, g = operands
    statistics = middle, 1 / (variance + epsilon).sqrt()
    return (*_gradients(as_rows(x, begin_norm_axis), False, statistics, scale, g, True),)


def _group_norm(
    x: View, scale: View | None, bias: View | None, *, epsilon: float, groups: int, data_format: str
) -> tuple[View, View, View]:
    require(data_format.startswith("NC"), "GroupNorm with the channels last")
    rows = ops.reshape(x, [x.shape[0] * groups, x.size // x.shape[0] // groups])
    unit, middle, variance = _layer_norm(rows, None, None, epsilon=epsilon, begin_norm_axis=1)
    unit, shape = ops.reshape(unit, x.shape), channels(x, data_format)[1]
    unit = unit if scale is None else unit * ops.reshape(scale, shape)
    return unit if bias is None else unit + ops.reshape(bias, shape), middle, variance


def _by_channel(x: View, data_format: str) -> tuple[View, Callable[[View], View]]:
    """``x`` as a matrix with a column for each channel, and what turns such a matrix back."""
    others = channels(x, data_format)[0]
    order = [*others, *(axis for axis in range(len(x.shape)) if axis not in others)]
    turned, back = x.transpose(order), [*map(order.index, range(len(order)))]
    matrix = ops.reshape(turned, [math.prod(turned.shape[:-1]), turned.shape[-1]])
    return ops.contiguous(matrix), lambda y: ops.reshape(y, turned.shape).transpose(back)


def _on_running_statistics(options: dict[str, Any]) -> bool:
    return options["use_global_stats"] or (
        options["is_test"] and not options["trainable_statistics"]
    )


def _batch_norm(x: View, *tensors: Any, **options: Any) -> tuple[View, ...]:
    (x, turn_back), running = _by_channel(x, options["data_format"]), tensors[:2]
    if _on_running_statistics(options):
        middle, variance = map(ops.copy, running)
    else:
        require(x.shape[0] > 1, "BatchNorm on a batch of one")
        (middle, variance), kept = _moments(x, True), options["momentum"]
        for old, new in zip(running, (middle, variance), strict=True):
            store(old, old * kept + new * (1 - kept))
    inverse = 1 / (variance + options["epsilon"]).sqrt()
    result = turn_back(_standardised(x, True, middle, inverse, tensors[2], tensors[3]))
    return result, *running, middle, inverse


def _batch_norm_grad(x: View, scale: View | None, *rest: Any, **options: Any) -> tuple[View, ...]:
    (x, turn_back), (g, _) = (_by_channel(each, options["data_format"]) for each in (x, rest[-1]))
    own = not _on_running_statistics(options)
    by_input, by_scale, by_bias = _gradients(x, True, rest[3:5], scale, g, own)
    return turn_back(by_input), by_scale, by_bias


RULES: dict[str, Callable[..., Any]] = {
    "layer_norm": _layer_norm,
    "layer_norm_grad": _layer_norm_grad,
    "group_norm": _group_norm,
    "batch_norm_": _batch_norm,
    "batch_norm_grad": _batch_norm_grad,
}
