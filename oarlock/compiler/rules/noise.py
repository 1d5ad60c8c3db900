"""Noise. Paddle's own kernels draw, in order, so the numbers are those of eager mode."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import paddle

from oarlock.backend.private import operators
from oarlock.compiler.graph import EXACT, Call, Graph, View
from oarlock.compiler.rules.borrowed import CPU, as_tensor, borrowed
from oarlock.compiler.rules.constants import number, require
from oarlock.compiler.rules.reductions import softmax_grad


def _drawn(graph: Graph, shape: Sequence[int], operator: Any, *arguments: Any) -> View:
    def fill(result: np.ndarray) -> None:
        result[...] = operator(*arguments).numpy()

    result = graph.new(shape, is_effect=True)
    result.buffer.work = Call(fill, (result,))
    graph.draws_from_paddle = True
    return result


def _randint(shape: Any, *, low: int, high: int, dtype: Any, out: list[int], graph: Graph) -> View:
    require(low > -EXACT and high <= EXACT, f"random whole numbers of {EXACT:,} or more")
    return _drawn(graph, out, operators.randint, low, high, out, dtype, CPU)


def _dropout(
    x: View, seeds: None, p: View, *, is_test: bool, mode: str, seed: int, fix_seed: bool
) -> tuple[View, View]:
    kept = x.graph.constant(1).expand(x.shape)
    scaled = _scaled(kept, x, p, is_test=is_test, mode=mode)
    if is_test:
        return scaled, kept
    options = (None, number(p), False, mode, seed, fix_seed)
    kept = _drawn(x.graph, x.shape, operators.dropout, as_tensor(np.ones(x.shape)), *options) > 0
    return kept.where(scaled, 0), kept


def _scaled(kept: View, x: View, p: View, *, is_test: bool, mode: str) -> View:
    share = 1 - number(p)
    if mode == "upscale_in_train":
        return x if is_test else x * kept / (share or 1)
    return x * (share if is_test else kept)


RULES: dict[str, Callable[..., Any]] = {
    "gaussian": lambda shape, *, mean, std, seed, out, graph: _drawn(
        graph, out, operators.gaussian, out, mean, std, seed, paddle.float32, CPU
    ),
    "uniform": lambda shape, low, high, *, seed, out, graph: _drawn(
        graph, out, operators.uniform, out, paddle.float32, number(low), number(high), seed, CPU
    ),
    "randint": _randint,
    "randperm": lambda *, n, dtype, graph: _drawn(graph, [n], operators.randperm, n, dtype, CPU),
    "dropout": _dropout,
    "dropout_grad": _scaled,
    **dict.fromkeys(
        ("bernoulli", "multinomial", "gumbel_softmax", "poisson"), partial(borrowed, draws=True)
    ),
    "gumbel_softmax_grad": softmax_grad,
}
