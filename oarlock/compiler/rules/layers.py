"""Products and convolution."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.compiler import operations as ops
from oarlock.compiler.graph import Code, View
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.rules.constants import require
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


def as_rows(x: View, begin_norm_axis: int) -> View:
    rows = math.prod(x.shape[:begin_norm_axis])
    return ops.reshape(x, [rows, x.size // rows])


def channels(x: View, data_format: str) -> tuple[list[int], list[int]]:
    """The axes that BatchNorm reduces over, and the shape of its statistics."""
    channel = 1 if data_format.startswith("NC") else len(x.shape) - 1
    axes = [axis for axis in range(len(x.shape)) if axis != channel]
    return axes, [1 if axis in axes else n for axis, n in enumerate(x.shape)]


def store(target: View, source: View) -> None:
    if target.buffer.tensor is None:
        raise GraphBreak("it changes a tensor in place that is not a float32 attribute")
    source = ops.copy(source) if source.buffer is target.buffer else source
    ops.effect(target.graph, Code([ops.copying(target, source)]))


class _Windows:
    """The patches of images [N, C, H, W] that a convolution slides over."""

    def __init__(self, x: View, kernel: Sequence[int], options: dict[str, Any]) -> None:
        require(options["data_format"] == "NCHW", "images with their channels last")
        self.shape, self.kernel, self.strides = x.shape, kernel, options["strides"]
        self.spacings, given = options["dilations"], options["paddings"]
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

    def of(self, x: View) -> View:
        """[N, rows, columns, C, kernel rows, kernel columns]"""
        return self._slid(pad(x, self.paddings))

    def summed(self, patches: View) -> View:
        """Sums the patches back into image shape (col2im)."""
        shape = [n + sum(self.paddings[2 * i : 2 * i + 2]) for i, n in enumerate(self.shape)]
        return interior(ops.placed(patches, shape, self._slid, adds=True), self.paddings)


def _conv(x: View, weight: View, **options: Any) -> View:
    require(options["groups"] == 1, "convolutions in groups")
    patches = _Windows(x, weight.shape[2:], options).of(x)
    rows = ops.matmul(as_rows(patches, 3), as_rows(weight, 1).swap())
    return ops.reshape(rows, [*patches.shape[:3], weight.shape[0]]).transpose([0, 3, 1, 2])


def _conv_grad(x: View, weight: View, g: View, **options: Any) -> tuple[View, View]:
    windows, g = _Windows(x, weight.shape[2:], options), as_rows(g.transpose([0, 2, 3, 1]), 3)
    patches = windows.of(x)
    by_patch = ops.reshape(ops.matmul(g, as_rows(weight, 1)), patches.shape)
    return windows.summed(by_patch), ops.matmul(g.swap(), as_rows(patches, 3))


def _slopes(x: View, alpha: View, data_format: str) -> View:
    return ops.reshape(alpha, [] if alpha.size == 1 else channels(x, data_format)[1])


def _prelu_grad(x: View, alpha: View, g: View, *, data_format: str) -> tuple[View, View]:
    slopes = _slopes(x, alpha, data_format)
    return (x > 0).where(g, g * slopes), ops.unbroadcast((x > 0).where(0, g * x), slopes.shape)


RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("matmul", "bmm"), _matmul),
    **dict.fromkeys(("matmul_grad", "bmm_grad"), _matmul_grad),
    "conv2d": _conv,
    "conv2d_grad": _conv_grad,
    "prelu": lambda x, a, *, data_format: (x > 0).where(x, x * _slopes(x, a, data_format)),
    "prelu_grad": _prelu_grad,
    "assign_out_": lambda x, target: store(target, x) or target,  # type: ignore[func-returns-value]
}
