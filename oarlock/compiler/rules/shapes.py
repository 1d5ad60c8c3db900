"""Constants, and operators that only move values about."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from oarlock.compiler import operations as ops
from oarlock.compiler.graph import Graph, View
from oarlock.compiler.rules.constants import number, require, whole, wholes


def typed(value: float, dtype: Any) -> float:
    return bool(value) if dtype.name == "BOOL" else int(value) if "INT" in dtype.name else value


def _full_like(x: View | None, value: View, *, dtype: Any, out: Any, graph: Graph) -> View | None:
    if x is None:  # an operator's internal output, which its rule does not produce
        return None
    if value.number is not None:
        return graph.constant(typed(value.number, dtype)).expand(out)
    require(dtype.name == "FLOAT32", f"a tensor's value to fill one of {dtype.name.lower()}")
    return ops.reshape(value, []).expand(out)


def sliced(x: View, starts: Any, ends: Any, steps: Any, axes: Sequence[int]) -> View:
    steps = wholes(steps) if steps else [1] * len(axes)
    for axis, start, end, step in zip(axes, wholes(starts), wholes(ends), steps, strict=True):
        x = x.slice(axis, start, end, step)
    return x


def _slice_grad(x: View, g: View, starts: Any, ends: Any, steps: Any = None, *, axes: Any) -> View:
    return ops.placed(g, x.shape, lambda result: sliced(result, starts, ends, steps, axes))


def _split(x: View, sizes: Sequence[int], axis: int) -> list[View]:
    rest = x.shape[axis] - sum(size for size in sizes if size >= 0)
    ends = accumulate((rest if size < 0 else size for size in sizes), initial=0)
    return [x.slice(axis, start, stop) for start, stop in pairwise(ends)]


def _unstack(x: View, *, axis: int) -> list[View]:
    return _split(x, [1] * x.shape[axis], axis)


def _stack(parts: Sequence[View], *, axis: int) -> View:
    shape = [*parts[0].shape]
    axis %= len(shape) + 1
    return ops.concat([ops.reshape(x, [*shape[:axis], 1, *shape[axis:]]) for x in parts], axis)


def _interleaved(shape: Sequence[int], times: Sequence[int]) -> tuple[list[int], list[int]]:
    """Shapes that make ``tile`` a broadcast: [1, n0, 1, n1, ...] and [t0, n0, t1, n1, ...]."""
    rank = max(len(shape), len(times))
    shape, times = ([1] * (rank - len(each)) + [*each] for each in (shape, times))
    pairs = [*zip(times, shape, strict=True)]
    return [n for _, size in pairs for n in (1, size)], [n for pair in pairs for n in pair]


def _each_repeated(shape: Sequence[int], repeats: int, axis: int) -> tuple[list[int], list[int]]:
    after = axis % len(shape) + 1
    return [*shape[:after], 1, *shape[after:]], [*shape[:after], repeats, *shape[after:]]


def _repeat(x: View, shapes: tuple[list[int], list[int]]) -> View:
    return ops.reshape(x, shapes[0]).expand(shapes[1])


def _repeat_grad(g: View, shapes: tuple[list[int], list[int]]) -> View:
    return ops.unbroadcast(ops.reshape(g, shapes[1]), shapes[0])


def flip(x: View, *, axis: Sequence[int]) -> View:
    for each in axis:
        x = x.slice(each, None, None, -1)
    return x


def _roll(x: View, shifts: Any, *, axis: Sequence[int]) -> View:
    x = x if axis else ops.reshape(x, [x.size])
    for each, shift in zip(axis or [0], wholes(shifts), strict=True):
        if cut := -shift % x.shape[each]:
            x = ops.concat([x.slice(each, cut, None), x.slice(each, 0, cut)], each)
    return x


def interior(x: View, paddings: Sequence[int]) -> View:
    """Strips the padding. ``paddings`` holds a (before, after) pair per axis, flattened."""
    for axis, (before, after) in enumerate(zip(paddings[::2], paddings[1::2], strict=True)):
        x = x.slice(axis, before, x.shape[axis] - after)
    return x


def pad(x: View, paddings: Sequence[int], value: float = 0) -> View:
    require(min(paddings) >= 0, "negative padding")
    shape = np.add(x.shape, np.reshape(paddings, (-1, 2)).sum(axis=1)).tolist()
    return (
        ops.placed(x, shape, lambda all_: interior(all_, paddings), value) if any(paddings) else x
    )


def _triangle(keep: Callable[..., np.ndarray]) -> Callable[..., View]:
    def rule(x: View, *, diagonal: int) -> View:
        return x.graph.constant(keep(np.ones(x.shape[-2:]), diagonal)).where(x, 0)

    return rule


_RESHAPES = ("reshape", "squeeze", "unsqueeze", "flatten")
#: Operators whose result aliases the operand's memory in eager Paddle too.
VIEWS = {*_RESHAPES, "share_data_", "transpose", "slice", "strided_slice", "unbind"}

RULES: dict[str, Callable[..., Any]] = {
    "full": lambda *, value, dtype, out, graph: graph.constant(typed(value, dtype)).expand(out),
    "full_like": _full_like,
    "full_with_tensor": lambda value, shape, *, dtype, out, graph: _full_like(
        value, value, dtype=dtype, out=out, graph=graph
    ),
    "full_int_array": lambda *, value: [int(each) for each in value],
    "assign_value_": lambda *_, values, graph: graph.constant(np.array(values)),
    "arange": lambda *limits, graph: graph.constant(np.arange(*map(number, limits))),
    "eye": lambda *_, out, graph: graph.constant(np.eye(*out)),
    "numel": lambda x: x.graph.constant(x.size),
    **dict.fromkeys((*_RESHAPES, "share_data_", "assign"), lambda x, *_: x),
    **{f"{name}_grad": lambda x, g, *_: g for name in _RESHAPES},
    "transpose": lambda x, *, perm: x.transpose(perm),
    "transpose_grad": lambda g, *, perm: g.transpose(np.argsort(np.mod(perm, len(perm)))),
    "expand": lambda x, shape, *, out: x.expand(out),
    "expand_grad": lambda x, g, *_: ops.unbroadcast(g, x.shape),
    "expand_as": lambda x, y, *, out: x.expand(out),
    "expand_as_grad": lambda x, g: ops.unbroadcast(g, x.shape),
    "broadcast_tensors": lambda parts, *, out: [x.expand(out) for x in parts],
    "broadcast_tensors_grad": lambda parts, grads: [
        ops.unbroadcast(g, x.shape) for x, g in zip(parts, grads, strict=True)
    ],
    "slice": lambda x, starts, ends, *, axes: sliced(x, starts, ends, None, axes),
    "strided_slice": lambda x, starts, ends, steps, *, axes: sliced(x, starts, ends, steps, axes),
    "slice_grad": _slice_grad,
    "strided_slice_grad": _slice_grad,
    "concat": lambda parts, axis: ops.concat(parts, whole(axis)),
    "concat_grad": lambda parts, g, axis: _split(
        g, [x.shape[whole(axis)] for x in parts], whole(axis)
    ),
    "split": lambda x, sizes, axis: _split(x, wholes(sizes), whole(axis)),
    "split_with_num": lambda x, axis, *, num: _split(
        x, [x.shape[whole(axis)] // num] * num, whole(axis)
    ),
    "stack": _stack,
    "stack_grad": lambda parts, g, *, axis: _unstack(g, axis=axis),
    "unbind": _unstack,
    "unstack": _unstack,
    "unstack_grad": _stack,
    "tile": lambda x, times: _repeat(x, _interleaved(x.shape, wholes(times))),
    "tile_grad": lambda x, g, times: _repeat_grad(g, _interleaved(x.shape, wholes(times))),
    "repeat_interleave": lambda x, *, repeats, axis: _repeat(
        x, _each_repeated(x.shape, repeats, axis)
    ),
    "repeat_interleave_grad": lambda x, g, *, repeats, axis: _repeat_grad(
        g, _each_repeated(x.shape, repeats, axis)
    ),
    "flip": flip,
    "roll": _roll,
    "roll_grad": lambda x, g, shifts, *, axis: _roll(g, [-n for n in wholes(shifts)], axis=axis),
    "pad": lambda x, value, *, paddings: pad(x, paddings, number(value)),
    "pad_grad": lambda x, g, value, *, paddings: interior(g, paddings),
    **dict.fromkeys(("tril", "tril_grad"), _triangle(np.tril)),
    **dict.fromkeys(("triu", "triu_grad"), _triangle(np.triu)),
}
