"""Gathers, embeddings and one-hot rows. A gradient adds up where an index is repeated."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.compiler import operations as ops
from oarlock.compiler.graph import EXACT, View
from oarlock.compiler.rules.constants import require, whole


def _line(index: View, rank: int, axis: int) -> View:
    """Reshapes ``index`` to ``rank`` axes, all of length 1 except ``axis``."""
    return ops.reshape(index, [index.size if each == axis % rank else 1 for each in range(rank)])


def _select(x: View, index: View, *, axis: int) -> View:
    return ops.gather(x, _line(index, len(x.shape), axis), axis)


def _select_grad(x: View, index: View, g: View, *, axis: int) -> View:
    return ops.scatter(g, _line(index, len(x.shape), axis), axis, x.shape)


def _flattened(x: View, index: View) -> tuple[View, View]:
    """For gather_nd: ``x`` with its indexed axes flattened into one, and the flat indices."""
    lengths = x.shape[: index.shape[-1]]
    require(math.prod(lengths) <= EXACT, f"indexing more than {EXACT:,} places")
    flat = x.graph.constant(0)
    for axis, length in enumerate(lengths):
        each = index.slice(-1, axis, axis + 1)
        ops.check(each, -length, length, f"An index is out of range for an axis of length {length}")
        flat = flat * length + each + (each < 0) * length
    return ops.reshape(x, [math.prod(lengths), x.size // math.prod(lengths)]), flat


def one_hot(index: View, count: int, axis: int = -1) -> View:
    """``index`` has length 1 along the axis."""
    return index.equal(_line(index.graph.constant(np.arange(count)), len(index.shape), axis))


def _one_hot(index: View, count: View) -> View:
    ops.check(index, 0, whole(count), f"An index is out of range for one_hot of {whole(count)}")
    return one_hot(ops.reshape(index, [*index.shape, 1]), whole(count))


def _without_padding(rows: View, index: View, padding_idx: int) -> View:
    rows = ops.reshape(rows, [index.size, rows.size // index.size])
    return rows if padding_idx < 0 else _line(index, 2, 0).equal(padding_idx).where(0, rows)


def _embedding(index: View, table: View, *, padding_idx: int) -> View:
    count = table.shape[0]
    ops.check(index, 0, count, f"An index is out of range for an embedding of {count} rows")
    return _without_padding(_select(table, index, axis=0), index, padding_idx)


def _fits(shape: Sequence[int], index: View, axis: int) -> View:
    same = all(
        n == m
        for i, (n, m) in enumerate(zip(shape, index.shape, strict=True))
        if i != axis % len(shape)
    )
    require(same, "take_along_axis with broadcast=False")
    return index


RULES: dict[str, Callable[..., Any]] = {
    "take_along_axis": lambda x, index, *, axis: ops.gather(x, _fits(x.shape, index, axis), axis),
    "take_along_axis_grad": lambda x, index, g, *, axis: ops.scatter(g, index, axis, x.shape),
    "index_sample": lambda x, index: ops.gather(x, index, 1),
    "index_sample_grad": lambda x, index, g: ops.scatter(g, index, 1, x.shape),
    "index_select": _select,
    "index_select_grad": _select_grad,
    "gather": lambda x, index, axis: _select(x, index, axis=whole(axis)),
    "gather_grad": lambda x, index, g, axis: _select_grad(x, index, g, axis=whole(axis)),
    "gather_nd": lambda x, index: _select(*_flattened(x, index), axis=0),
    "gather_nd_grad": lambda x, index, g: _select_grad(*_flattened(x, index), g, axis=0),
    "one_hot": _one_hot,
    "embedding": _embedding,
    "embedding_grad": lambda index, table, g, *, padding_idx: _select_grad(
        table, index, _without_padding(g, index, padding_idx), axis=0
    ),
}
