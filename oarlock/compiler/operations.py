"""The primitives, other than element-wise functions, that lowering rules are built from."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.compiler.graph import Call, Code, Graph, Product, View, merged
from oarlock.compiler.graph_break import GraphBreak
from oarlock.kernels import loop, vector

SHORT = 8  # a loop over fewer values than this costs more to start than to run


def copying(target: View, source: View, adds: bool = False) -> list[Any]:
    """The instruction that copies ``source``, broadcast, to ``target``."""
    source = source.expand(target.shape)
    axes = merged([*zip(target.shape, target.strides, source.strides, strict=True)])
    if axes and axes[-1][0] < SHORT:
        axes.sort(key=lambda axis: axis[0])
    axes = [[1, 0, 0]] * (2 - len(axes)) + axes
    return [loop.copy, target, source, adds, *(n for axis in axes for n in axis)]


def call(function: Callable[..., object], shape: Sequence[int], *views: View) -> View:
    """A new view, which ``function(result, *arrays)`` fills at run time."""
    result = views[0].graph.new(shape)
    result.buffer.work = Call(function, (result, *views))
    return result


def effect(graph: Graph, work: Code | Call) -> View:
    return graph.new([], work, is_effect=True)


def assemble(
    graph: Graph,
    shape: Sequence[int],
    pieces: Sequence[tuple[Callable[[View], View], View | float]],
    adds: bool = False,
) -> View:
    """A new array built from (selector, value) pieces: each value goes to ``selector(result)``.

    With ``adds``, the pieces after the first are added to what is there.
    """
    result = graph.new(shape)
    views = [(at(result), x if isinstance(x, View) else graph.constant(x)) for at, x in pieces]
    result.buffer.work = Code([copying(*pair, adds and i > 0) for i, pair in enumerate(views)])
    return result


def placed(
    x: View,
    shape: Sequence[int],
    place: Callable[[View], View],
    rest: float = 0,
    adds: bool = False,
) -> View:
    """A new array filled with ``rest``, with ``x`` written to the region ``place(result)``."""

    def fitted(whole: View) -> View:
        there = place(whole).viewed_as(x.shape)
        assert there is not None
        return there

    return assemble(x.graph, shape, [(lambda whole: whole, rest), (fitted, x)], adds)


def copy(x: View) -> View:
    if x.buffer.array is not None and x.buffer.array.dtype != np.float32:  # frames, as bytes
        return call(np.copyto, x.shape, x)
    return assemble(x.graph, x.shape, [(lambda whole: whole, x)])


def contiguous(x: View) -> View:
    return x if x.is_dense else copy(x)


def padded(x: View) -> View:
    """``x``, copied if needed to be contiguous and end in a spare vector (tensors have none)."""
    return x if x.is_dense and x.buffer.tensor is None else copy(x)


def reshape(x: View, shape: Sequence[int]) -> View:
    if (*shape,) == x.shape:
        return x
    return x.viewed_as(shape) or reshape(copy(x), shape)


def concat(parts: Sequence[View], axis: int) -> View:
    shape, pieces = [*parts[0].shape], []
    shape[axis] = 0
    for part in parts:
        span = (shape[axis], shape[axis] + part.shape[axis])
        pieces.append((lambda whole, span=span: whole.slice(axis, *span), part))
        shape[axis] = span[1]
    return assemble(parts[0].graph, shape, pieces)


def _along(x: View, axis: int) -> list[int]:
    """The shape collapsed around ``axis``: [outer, length, inner]."""
    axis %= len(x.shape)
    return [math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])]


def _filled_by(
    graph: Graph, shape: Sequence[int], instruction: Callable[[View], list[Any]]
) -> View:
    result = graph.new(shape)
    result.buffer.work = Code([instruction(result)])
    return result


def _shortened(shape: Sequence[int], axes: Sequence[int], length: int = 1) -> list[int]:
    return [length if axis in axes else n for axis, n in enumerate(shape)]


def reduce(x: View, axes: Sequence[int], fold: int = vector.ADD) -> View:
    """Reduces over ``axes``, keeping them with length 1 (``keepdim=True``)."""
    left = sorted({axis % len(x.shape) for axis in axes if x.shape and x.shape[axis] > 1})
    if not left:
        return x
    first = last = left.pop(0)
    while last + 1 < len(x.shape) and (last + 1 in left or x.shape[last + 1] == 1):
        last += 1
    spans = (x.shape[:first], x.shape[first : last + 1], x.shape[last + 1 :])
    source, shape = padded(x), _shortened(x.shape, range(first, last + 1))
    done = _filled_by(
        x.graph, shape, lambda out: [loop.reduce, fold, out, source, *map(math.prod, spans)]
    )
    return reduce(done, left, fold)


def unbroadcast(grad: View, shape: Sequence[int]) -> View:
    """Sums the gradient of a broadcast value back to its original ``shape``."""
    if grad.shape == (*shape,):
        return grad
    full = (1,) * (len(grad.shape) - len(shape)) + (*shape,)
    return reshape(reduce(grad, [axis for axis, n in enumerate(full) if n == 1]), shape)


def argmax(x: View, axis: int) -> View:
    source, shape = contiguous(x), _shortened(x.shape, [axis % len(x.shape)])
    return _filled_by(x.graph, shape, lambda out: [loop.argmax, out, source, *_along(x, axis)])


def cumsum(x: View, axis: int) -> View:
    source = contiguous(x)
    return _filled_by(x.graph, x.shape, lambda out: [loop.cumsum, out, source, *_along(x, axis)])


def check(x: View, low: int, high: int, fault: str) -> None:
    """Raises ValueError when the program runs, unless ``low <= x < high``."""
    values = contiguous(x.distinct())
    x.graph.faults.append(fault)
    effect(x.graph, Code([[loop.check, values, values.size, low, high, len(x.graph.faults)]]))


def _indexing(shape: Sequence[int], index: View, axis: int) -> tuple[list[int], list[Any]]:
    """The gather's result shape, and the trailing arguments of its instruction."""
    axis %= len(shape)
    picked = _shortened(shape, [axis], index.shape[axis])
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    index = reshape(index.expand(picked), [outer, picked[axis], inner])
    return picked, [index, outer, shape[axis], inner, picked[axis], *index.strides]


def gather(x: View, index: View, axis: int) -> View:
    """As ``take_along_axis``. The index broadcasts, and may count from the end."""
    length = x.shape[axis]
    check(index, -length, length, f"An index is out of range for an axis of length {length}")
    source, (shape, (indices, *sizes)) = contiguous(x), _indexing(x.shape, index, axis)
    return _filled_by(x.graph, shape, lambda out: [loop.gather, out, source, indices, 0, *sizes])


def scatter(grad: View, index: View, axis: int, shape: Sequence[int]) -> View:
    """The gradient of ``gather``, which has checked the index."""
    source, (_, (indices, *sizes)) = contiguous(grad), _indexing(shape, index, axis)
    zero, result = grad.graph.constant(0), grad.graph.new(shape)
    adding = [loop.gather, source, result, indices, 1, *sizes]
    result.buffer.work = Code([copying(result, zero), adding])
    return result


def matmul(left: View, right: View) -> View:
    """Batched matrix product. Operands have at least two axes; the leading axes broadcast."""
    if left.shape[-1] != right.shape[-2]:
        raise GraphBreak(f"it multiplies matrices shaped {left.shape} and {right.shape}")
    lead = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    shape = [*lead, left.shape[-2], right.shape[-1]]
    if math.prod(right.shape[:-2]) == 1:  # shared weight: fold the batch into the rows
        left = reshape(left, [1, left.size // left.shape[-1], left.shape[-1]])
        right = reshape(right, [1, *right.shape[-2:]])
    else:
        left, right = (
            reshape(x.expand([*lead, *x.shape[-2:]]), [math.prod(lead), *x.shape[-2:]])
            for x in (left, right)
        )
    if right.shape[2] == 1 and left.strides[1] == 1 < left.shape[2]:
        left, right = right.swap(), left.swap()  # a single row fills SIMD lanes; a column does not
    work = Product(_matrix(left), _matrix(right))
    return reshape(left.graph.new([*left.shape[:2], right.shape[2]], work), shape)


def layout(x: View) -> tuple[bool, int] | None:
    """(is transposed, leading stride) of a [batch, rows, columns] view. None if it needs a copy."""
    for turned, (_, down, across), (_, rows, columns) in (
        (False, x.strides, x.shape),
        (True, x.swap().strides, x.swap().shape),
    ):
        if (across == 1 or columns == 1) and (down >= columns or rows == 1):
            return turned, max(down, columns)
    return None


def _matrix(x: View) -> View:
    return x if layout(x) else copy(x)
