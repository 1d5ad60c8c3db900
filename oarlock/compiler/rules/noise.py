"""Random operators. Paddle draws the numbers before the loop runs, so they match eager mode.

Draws that depend on a tensor (bernoulli, multinomial, gumbel_softmax) are computed here from
uniform numbers. They have the same distribution as in eager mode, but different samples.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import paddle

from oarlock.backend.private import operators
from oarlock.compiler import operations as ops
from oarlock.compiler.graph import Graph, View
from oarlock.compiler.rules.constants import number, require, whole
from oarlock.compiler.rules.indexing import one_hot
from oarlock.compiler.rules.reductions import softmax, softmax_grad

_CPU = paddle.CPUPlace()


def _drawn(graph: Graph, shape: Sequence[int], operator: Any, *arguments: Any) -> View:
    draw = partial(operator, *arguments)
    return graph.drawn(lambda: draw().numpy(), shape)


def _uniform(
    graph: Graph, shape: Sequence[int], low: float = 0, high: float = 1, seed: int = 0
) -> View:
    arguments = ([*shape], paddle.float32, float(low), float(high), seed, _CPU)
    return _drawn(graph, shape, operators.uniform, *arguments)


def _gumbel(like: View) -> View:
    return -(-_uniform(like.graph, like.shape).maximum(1e-20).log()).log()


def _dropout(
    x: View, seeds: None, p: View, *, is_test: bool, mode: str, seed: int, fix_seed: bool
) -> tuple[View, View]:
    if is_test:
        kept = x.graph.constant(1).expand(x.shape)
    else:
        options = (None, number(p), False, "downgrade_in_infer", seed, fix_seed)
        ones = paddle.to_tensor(np.ones(x.shape, np.float32), place=_CPU)
        kept = _drawn(x.graph, x.shape, operators.dropout, ones, *options)
    return _dropped(kept, x, p, is_test=is_test, mode=mode), kept


def _dropped(kept: View, x: View, p: View, *, is_test: bool, mode: str) -> View:
    share = 1 - number(p)
    if mode == "upscale_in_train":
        return x if is_test else x.gate(kept) / (share or 1)
    return x * share if is_test else x.gate(kept)


def _multinomial(weights: View, count: View, *, replacement: bool) -> View:
    require(replacement or whole(count) == 1, "multinomial without replacement")
    *lead, choices = weights.shape
    logs = ops.reshape(weights.log(), [*lead, 1, choices]).expand([*lead, whole(count), choices])
    return ops.argmax(logs + _gumbel(logs), -1)


def _gumbel_softmax(x: View, *, temperature: float, hard: bool, axis: int) -> View:
    scores = (x + _gumbel(x)) / temperature
    if hard:
        return one_hot(ops.argmax(scores, axis), x.shape[axis], axis)
    return softmax(scores, axis=axis)


RULES: dict[str, Callable[..., Any]] = {
    "gaussian": lambda shape, *, mean, std, seed, out, graph: _drawn(
        graph, out, operators.gaussian, [*out], mean, std, seed, paddle.float32, _CPU
    ),
    "uniform": lambda shape, low, high, *, seed, out, graph: _uniform(
        graph, out, number(low), number(high), seed
    ),
    "randint": lambda shape, *, low, high, dtype, out, graph: _drawn(
        graph, out, operators.randint, low, high, [*out], dtype, _CPU
    ),
    "randperm": lambda *, n, dtype, graph: _drawn(graph, [n], operators.randperm, n, dtype, _CPU),
    "dropout": _dropout,
    "dropout_grad": _dropped,
    "bernoulli": lambda p: _uniform(p.graph, p.shape) < p,
    "multinomial": _multinomial,
    "gumbel_softmax": _gumbel_softmax,
    "gumbel_softmax_grad": softmax_grad,
}
