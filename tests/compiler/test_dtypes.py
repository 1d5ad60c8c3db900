"""Booleans, integers and float64 give exactly what eager Paddle gives, or are refused."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from test_edges import INDICES, SHAPE, Probe, assert_same, both_ways, probe_of

WEIGHTS = np.ones(1, np.float32)


def moves(x, y, i):
    return (
        *(x[1:, ::-2], x.t().flatten(), paddle.concat([x, y]), paddle.stack([x, y]), x.flip(0)),
        *(
            x.tile([2, 1]),
            x.roll(1),
            x.tril(),
            x[i[:, 0]],
            x.split(2, 1)[1],
            paddle.full_like(x, 1),
        ),
        *(paddle.where(x == y, x, y), x.astype("float32"), x.astype("bool"), x.astype("int32")),
    )


def comparisons(x, y, i):
    return x == y, x != y, x < y, x >= y, x.logical_and(y), x.logical_not(), ~x


EXACT = {
    "bool": [
        lambda x, y, i: (x.any(0), x.all(1), x.any()),
        moves,
        comparisons,
        lambda x, y, i: (x + y, x * y, x & y, x | y, x ^ y, x.sum(0), 1 - x),
    ],
    "int64": [
        moves,
        comparisons,
        lambda x, y, i: (x + y, x - y, x * y, -x, 3 * x - 2, x**2, x.abs(), x.sign(), x.cumsum(1)),
        lambda x, y, i: (x // (d := 2 * y + 1), x % d, x // -2, x % 3, x / 2, x * 0.5, x > 0.5),
        lambda x, y, i: (x.sum(), x.max(0), x.min(), x.maximum(y), x.argmax(1), *x.topk(2)),
        lambda x, y, i: (x.clip(-1, 2), x.clip(min=0), x.sort(), F.one_hot(x.clip(0, 2), 3)),
        lambda x, y, i: (x.take_along_axis(i, 1), x.put_along_axis(i, y[:, :2], 1)),
    ],
}
EXACT["int32"] = EXACT["int64"]
REFUSED = {
    "mean on int64": lambda n: n.mean(),
    "mean on bool": lambda n: (n > 0).mean(),
    "any or all": lambda n: (n / 2).any(),
    "prod on int64": lambda n: n.prod(),
    "bitwise_and on int64": lambda n: n & n,
    "by a fraction": lambda n: n.scale(0.5),
    "power of integers": lambda n: n ** n.abs(),
    "whole number of 16,777,216": lambda n: paddle.full([1], 2**24 + 1, "int64") % 10,
    "a whole number of": lambda n: paddle.to_tensor([1, 2**24 + 1]) % 10,
    "random whole numbers": lambda n: paddle.randint(0, 2**30, [3]),
    "makes float64": lambda n: n.astype("float64"),
    "on float64": lambda n: (paddle.full([1], 1e-60, "float64") * 1e60).astype("float32"),
    "float64 cast": lambda n: paddle.to_tensor(np.array([1 - 1e-12, 2])).astype("int64"),
    "on float16": lambda n: n.astype("float16"),
    "sum that also casts": lambda n: (n / 2).sum(dtype="int64"),
}


@pytest.mark.parametrize("dtype", EXACT)
@settings(max_examples=4, phases=[Phase.generate])
@given(st.integers(0, 2**32))
def test_flags_and_integers_are_exact(dtype, seed):
    pairs = np.random.default_rng(seed).choice([0, 0, 1, -1, 2, -3, 7, -4000], (10, 2, *SHAPE))
    for function in EXACT[dtype]:
        cases = [(*pair, INDICES, WEIGHTS) for pair in pairs.astype(dtype)]
        paddles, ours, heard = both_ways(probe_of(function), cases)
        assert not heard
        for pair in zip(paddles, ours, strict=True):
            assert_same(*pair)


@pytest.mark.parametrize("reason", REFUSED)
def test_what_float32_could_get_wrong_runs_as_written(reason):
    probe = Probe(lambda x, y, i: REFUSED[reason](x))
    (paddles,), (ours,), (warning,) = both_ways(probe, [(INDICES, INDICES, INDICES, WEIGHTS)])
    assert reason in warning
    assert_same(paddles, ours)


@pytest.mark.parametrize(
    ("function", "values"),
    [
        *((lambda x: x.astype("int64"), [1, bad]) for bad in (np.nan, np.inf, -1e30)),
        (lambda x: x.astype("int64").sum(), [2**24 - 1, 2, 1 - 2**24]),
        (lambda x: x.astype("int64").scale(3, 1 - 2**24), [2**23 + 1]),
    ],
)
def test_an_integer_that_float32_cannot_hold_runs_as_written(function, values):
    x = np.array(values, np.float32)
    cases = [[np.ones_like(x)] * 4, [x] * 4]
    paddles, ours, (warning,) = both_ways(Probe(lambda x, y, i: function(x)), cases)
    assert "whole numbers below" in warning
    assert_same(paddles[1], ours[1])
