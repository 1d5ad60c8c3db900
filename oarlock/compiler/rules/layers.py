"""Products, normalisation, convolution and pooling."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.compiler import operations as ops
from oarlock.compiler.graph import Code, View
from oarlock.compiler.rules.constants import require, wholes
from oarlock.compiler.rules.indexing import one_hot
from oarlock.compiler.rules.reductions import mean
from oarlock.compiler.rules.shapes import interior, pad


def _factors(x: View, y: View, transpose_x: bool, transpose_y: bool) -> tuple[View, View]:
    left = ops.reshape(x, [1, x.size]) if len(x.shape) == 1 else x.swap() if transpose_x else x
    return left, ops.reshape(y, [y.size, 1]) if len(
        y.shape
    ) == 1 else y.swap() if transpose_y else y


def _matmul(x: View, y: View, *, transpose_x: bool = False, transpose_y: bool = False) -> View:
    return ops.matmul(*_factors(x, y, transpose_x, transpose_y))


def _matmul_grad(
    x: View, y: View, g: View, *, transpose_x: bool = False, transpose_y: bool = False
) -> tuple[View, View]:
    left, right = _factors(x, y, transpose_x, transpose_y)
    if len(right.shape) == 2 and not transpose_x:  # shared weight: fold the batch into the rows
        left = ops.reshape(left, [left.size // left.shape[-1], left.shape[-1]])
        g = ops.reshape(g, [left.shape[0], right.shape[1]])
    elif 1 in (len(x.shape), len(y.shape)):
        lead = max(left.shape[:-2], right.shape[:-2], key=len)
        g = ops.reshape(g, [*lead, left.shape[-2], right.shape[-1]])

    def product(a: View, b: View, factor: View, turned: bool) -> View:
        a, b, factor = (b.swap(), a.swap(), factor.swap()) if turned else (a, b, factor)
        return ops.unbroadcast(ops.matmul(a, b), factor.shape)

    return product(g, right.swap(), left, transpose_x), product(left.swap(), g, right, transpose_y)


def _affine(x: View, scale: View | None, bias: View | None, shape: Sequence[int]) -> View:
    x = x if scale is None else x * ops.reshape(scale, shape)
    return x if bias is None else x + ops.reshape(bias, shape)


def _standardised_grad(g: View, unit: View, inverse: View, axes: Sequence[int]) -> View:
    """Backpropagates through ``unit = (x - mean) * inverse``, including the mean and variance."""
    return (g - mean(g, axes) - unit * mean(g * unit, axes)) * inverse


def _as_rows(x: View, begin_norm_axis: int) -> View:
    rows = math.prod(x.shape[:begin_norm_axis])
    return ops.reshape(x, [rows, x.size // rows])


def _layer_norm(
    x: View, scale: View | None, bias: View | None, *, epsilon: float, begin_norm_axis: int
) -> tuple[View, View, View]:
    x = _as_rows(x, begin_norm_axis)
    centred = x - (middle := mean(x, [1]))
    variance = mean(centred * centred, [1])
    unit = centred * (1 / (variance + epsilon).sqrt())
    return _affine(unit, scale, bias, [x.shape[1]]), middle, variance


def _layer_norm_grad(*operands: Any, epsilon: float, begin_norm_axis: int) -> tuple[View, ...]:
    x, scale, _, middle, variance, g = operands
    x, g = _as_rows(x, begin_norm_axis), _as_rows(g, begin_norm_axis)
    inverse = 1 / (ops.reshape(variance, [x.shape[0], 1]) + epsilon).sqrt()
    unit = (x - ops.reshape(middle, inverse.shape)) * inverse
    by_input = _standardised_grad(_affine(g, scale, None, [x.shape[1]]), unit, inverse, [1])
    return by_input, ops.reduce(g * unit, [0]), ops.reduce(g, [0])


def _channels(x: View, data_format: str) -> tuple[list[int], list[int]]:
    """The axes that BatchNorm reduces over, and the shape of its statistics."""
    channel = 1 if data_format.startswith("NC") else len(x.shape) - 1
    axes = [axis for axis in range(len(x.shape)) if axis != channel]
    return axes, [1 if axis in axes else n for axis, n in enumerate(x.shape)]


def _on_running_statistics(options: dict[str, Any]) -> bool:
    return options["use_global_stats"] or (
        options["is_test"] and not options["trainable_statistics"]
    )


def _batch_norm(x: View, *tensors: Any, **options: Any) -> tuple[View, ...]:
    (axes, shape), running = _channels(x, options["data_format"]), tensors[:2]
    middle, variance = (ops.reshape(each, shape) for each in running)
    if not _on_running_statistics(options):
        require(x.size > middle.size, "BatchNorm on a batch of one")
        middle = mean(x, axes)
        variance, kept = mean((x - middle) * (x - middle), axes), options["momentum"]
        for old, new in zip(running, (middle, variance), strict=True):
            store(old, old * kept + ops.reshape(new, old.shape) * (1 - kept))
    inverse = 1 / (variance + options["epsilon"]).sqrt()
    return _affine((x - middle) * inverse, tensors[2], tensors[3], shape), *running, middle, inverse


def _batch_norm_grad(x: View, scale: View | None, *rest: Any, **options: Any) -> tuple[View, ...]:
    (axes, shape), g = _channels(x, options["data_format"]), rest[-1]
    middle, inverse = (ops.reshape(each, shape) for each in rest[3:5])
    unit, scaled = (x - middle) * inverse, _affine(g, scale, None, shape)
    fixed = _on_running_statistics(options)
    by_input = scaled * inverse if fixed else _standardised_grad(scaled, unit, inverse, axes)
    return by_input, ops.reduce(g * unit, axes), ops.reduce(g, axes)


def store(target: View, source: View) -> None:
    require(
        target.buffer.tensor is not None, "a change in place to what is not a float32 attribute"
    )
    source = ops.copy(source) if source.buffer is target.buffer else source
    ops.effect(target.graph, Code([ops.copying(target, source)]))


class _Windows:
    """The patches of images [N, C, H, W] that a convolution or a pooling slides over."""

    def __init__(self, x: View, kernel: Sequence[int], options: dict[str, Any]) -> None:
        require(options["data_format"] == "NCHW", "images with their channels last")
        self.shape, self.kernel, self.strides = x.shape, kernel, options["strides"]
        self.spacings, given = options.get("dilations", [1, 1]), options["paddings"]
        sides = given if len(given) == 4 else [n for n in given for _ in "12"]
        if options["padding_algorithm"] == "SAME":
            require(self.spacings == [1, 1], "dilation with padding='same'")
            sizes = zip(x.shape[2:], kernel, self.strides, strict=True)
            totals = [max((-(-n // step) - 1) * step + k - n, 0) for n, k, step in sizes]
            sides = [side for total in totals for side in (total // 2, total - total // 2)]
        self.paddings = [0] * 4 + ([0] * 4 if options["padding_algorithm"] == "VALID" else sides)

    def _slid(self, x: View) -> View:
        for axis in (0, 1):
            x = x.windows(2 + axis, self.kernel[axis], self.strides[axis], self.spacings[axis])
        return x.transpose([0, 2, 3, 1, 4, 5])

    def of(self, x: View, padding: float = 0) -> View:
        """[N, rows, columns, C, kernel rows, kernel columns]"""
        return self._slid(pad(x, self.paddings, padding))

    def summed(self, patches: View) -> View:
        """Sums the patches back into image shape (col2im)."""
        shape = [n + sum(self.paddings[2 * i : 2 * i + 2]) for i, n in enumerate(self.shape)]
        return interior(ops.placed(patches, shape, self._slid, adds=True), self.paddings)


def _conv(x: View, weight: View, **options: Any) -> View:
    require(options["groups"] == 1, "convolutions in groups")
    patches = _Windows(x, weight.shape[2:], options).of(x)
    rows = ops.matmul(_as_rows(patches, 3), _as_rows(weight, 1).swap())
    return ops.reshape(rows, [*patches.shape[:3], weight.shape[0]]).transpose([0, 3, 1, 2])


def _conv_grad(x: View, weight: View, g: View, **options: Any) -> tuple[View, View]:
    windows, g = _Windows(x, weight.shape[2:], options), _as_rows(g.transpose([0, 2, 3, 1]), 3)
    patches = windows.of(x)
    by_patch = ops.reshape(ops.matmul(g, _as_rows(weight, 1)), patches.shape)
    return windows.summed(by_patch), ops.matmul(g.swap(), _as_rows(patches, 3))


def _pooling(x: View, kernel: Any, options: dict[str, Any]) -> tuple[_Windows, View, View]:
    """Returns the windows, the flattened patches, and each element's weight in the output."""
    plain = not (options["adaptive"] or options["ceil_mode"] or options["global_pooling"])
    require(plain, "adaptive pooling, or ceil_mode")
    windows, is_max = _Windows(x, wholes(kernel), options), options["pooling_type"] == "max"
    patches = windows.of(x, -math.inf if is_max else 0)
    count = math.prod(windows.kernel)
    rows = ops.reshape(patches, [*patches.shape[:4], count])
    if is_max:
        return windows, rows, one_hot(ops.argmax(rows, -1), count)
    ones = x.graph.constant(1).expand([1, 1, *x.shape[2:]])
    if options["exclusive"]:  # the padding does not count
        counts = ops.reduce(windows.of(ones), [4, 5])
        return windows, rows, 1 / ops.reshape(counts, counts.shape[:5])
    return windows, rows, x.graph.constant(1 / count)


def _pool(x: View, kernel: Any, **options: Any) -> View:
    _, rows, shares = _pooling(x, kernel, options)
    return ops.reduce(rows.gate(shares) * shares, [4]).transpose([0, 3, 1, 2, 4])


def _pool_grad(x: View, out: View, g: View, kernel: Any, **options: Any) -> View:
    windows, rows, shares = _pooling(x, kernel, options)
    grads = ops.reshape(g.transpose([0, 2, 3, 1]), [*rows.shape[:4], 1]) * shares
    return windows.summed(ops.reshape(grads.expand(rows.shape), [*rows.shape[:4], *windows.kernel]))


def _slopes(x: View, alpha: View, data_format: str) -> View:
    return ops.reshape(alpha, [] if alpha.size == 1 else _channels(x, data_format)[1])


def _prelu_grad(x: View, alpha: View, g: View, *, data_format: str) -> tuple[View, View]:
    slopes = _slopes(x, alpha, data_format)
    return (x > 0).where(g, g * slopes), ops.unbroadcast(g * x.minimum(0), slopes.shape)


RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("matmul", "bmm"), _matmul),
    **dict.fromkeys(("matmul_grad", "bmm_grad"), _matmul_grad),
    "dot": lambda x, y: ops.reduce(x * y, [-1]),
    "dot_grad": lambda x, y, g: tuple(z * ops.reshape(g, [*x.shape[:-1], 1]) for z in (y, x)),
    "layer_norm": _layer_norm,
    "layer_norm_grad": _layer_norm_grad,
    "batch_norm_": _batch_norm,
    "batch_norm_grad": _batch_norm_grad,
    "conv2d": _conv,
    "conv2d_grad": _conv_grad,
    "pool2d": _pool,
    "pool2d_grad": _pool_grad,
    "prelu": lambda x, a, *, data_format: (x > 0).where(x, x * _slopes(x, a, data_format)),
    "prelu_grad": _prelu_grad,
    "assign_out_": lambda x, target: store(target, x) or target,  # type: ignore[func-returns-value]
}
