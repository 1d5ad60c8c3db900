"""Every rule against eager Paddle at ties, zeros, huge numbers, infinities and NaNs."""

from functools import cache

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from compiler_tools import eagerly, warnings_heard
from test_rules import ACTIVATIONS, MOVES

import oarlock
from oarlock.backend import device

SHAPE = (5, 6)
PLAIN = [0.0, -0.0, 1, -1, 0.5, -0.5, 0.1, 1.5, 2, 3, -3, 6, 20]
EXTREME = [95, -95, 1e9, -1e9, np.inf, -np.inf, np.nan]
INDICES = np.array([[0, 3], [1, 1], [3, 2], [1, 0], [2, 2]])

UNARY = "abs sign square rsqrt reciprocal exp expm1 log log2 log10 log1p sin cos tan erf neg"
UNARY += " floor ceil round trunc atanh sinh cosh asin acos atan asinh acosh logit nan_to_num"
UNARY += " isnan isinf isfinite logical_not"
BINARY = "add subtract multiply divide maximum minimum remainder atan2 logaddexp less_than"
BINARY += (
    " less_equal greater_than greater_equal equal not_equal logical_and logical_or logical_xor"
)
ALONG = "sum mean prod max min amax amin logsumexp cumsum cumprod logcumsumexp sort var std"
LOSSES = "mse_loss l1_loss smooth_l1_loss binary_cross_entropy_with_logits kl_div"


def of_one(function, *options):
    return lambda x, y, i: function(x, *options)


def modest(x):
    """Without the huge values, whose sums depend on the order in which they are added."""
    return x.masked_fill(x.abs() == 1e9, 1.0)


# Each takes two float32 tensors and INDICES.
FLOATS = {
    **{name: of_one(getattr(F, name)) for name in ACTIVATIONS.split()},
    **{name: of_one(getattr(paddle, name)) for name in UNARY.split()},
    **{name: lambda x, y, i, name=name: getattr(paddle, name)(x, y) for name in BINARY.split()},
    **{
        f"{name} along {axis}": of_one(getattr(paddle, name), axis)
        for name in ALONG.split()
        for axis in (0, 1)
    },
    **{
        f"{f.__name__} along {axis}": of_one(f, axis)
        for f in (F.softmax, F.log_softmax)
        for axis in (0, 1)
    },
    **{
        name: lambda x, y, i, name=name: getattr(F, name)(x, y.detach(), reduction="none")
        for name in LOSSES.split()
    },
    **{f"power {n}": lambda x, y, i, n=n: x**n for n in (0, 1, 2, 0.5, 1.5)},
    **{f"norm {p}": lambda x, y, i, p=p: x.norm(p, axis=1) for p in (1, 2, 3)},
    **{name: lambda x, y, i, f=MOVES[name]: f(x, i) for name in ("slices", "gathers", "shapes")},
    # Paddle's roots and odd powers of infinities and -0.0 depend on where in the tensor they are.
    "odd powers": lambda x, y, i: ((z := x.clip(min=-1e10) + 0) ** 3, z**-1),
    "pow": lambda x, y, i: x.clip(-20, 20).pow(y.clip(-3, 3)),
    "sqrt": lambda x, y, i: (x.clip(max=1e30) + 0).sqrt(),
    "log of exp": lambda x, y, i: x.clip(max=0).masked_fill(x == -95, -1e9).exp().log().detach(),
    "times zero": lambda x, y, i: x * 0,
    "the sign of zero": lambda x, y, i: (1 / -x, 1 / (x + 0), 1 / (x + paddle.zeros([1]))),
    "tanh gelu": lambda x, y, i: F.gelu(x, approximate=True),
    "prelu": lambda x, y, i: F.prelu(x, y[0]),
    "clip": lambda x, y, i: (x.clip(-1, 0.5), x.clip(min=0)),
    "where": lambda x, y, i: (paddle.where(x > y, x, y), x.masked_fill(y > 0, -1e9)),
    "filled by a tensor": lambda x, y, i: x.masked_fill(y > 0, y[0, 0].detach()),
    "lerp": lambda x, y, i: (x.lerp(y, 0.25), x.lerp(y[0], 0.75)),
    "floor_divide": lambda x, y, i: x.detach() // y.detach(),
    "isclose": lambda x, y, i: paddle.isclose(x.detach(), y.detach()),
    "to bool": lambda x, y, i: x.detach().astype("bool"),
    "arg": lambda x, y, i: (x.argmax(1), x.argmin(0), x.argmax(), x.detach().argsort(1, True)),
    "topk": lambda x, y, i: (*x.topk(3), *x.topk(2, 0, largest=False)),
    "matmul": lambda x, y, i: modest(x) @ modest(y).t(),
    "dot": lambda x, y, i: (modest(x).dot(modest(y)), modest(x).mv(modest(y)[0])),
    "addmm": lambda x, y, i: paddle.addmm(x[:, :5], modest(x), modest(y).t(), 0.5, 2.0),
    "einsum": lambda x, y, i: paddle.einsum("ij,kj->ki", modest(x), modest(y)),
    "frobenius": lambda x, y, i: paddle.linalg.norm(x.reshape([5, 2, 3]), "fro", [1, 2]),
    "embedding": lambda x, y, i: F.embedding(i, x, padding_idx=1),
    "group_norm": lambda x, y, i: F.group_norm(x.clip(-9, 9), 2, 0.1, *modest(y)[:2].unbind()),
    "layer_norm": lambda x, y, i: F.layer_norm(x, [6], y[0], y[1]),
    "max_pool": lambda x, y, i: F.max_pool2d(x[None, None], 2, 1, 1),
    "avg_pool": lambda x, y, i: F.avg_pool2d(x[None, None], 2, 1, 1),
    "conv": lambda x, y, i: F.conv2d(modest(x)[None, None], modest(y)[None, None, :2, :2]),
    "dropout": lambda x, y, i: F.dropout(x, 0.5),
    "cross_entropy": lambda x, y, i: F.cross_entropy(x, i[:, 0], reduction="none", ignore_index=1),
    "soft labels": lambda x, y, i: F.cross_entropy(
        x, y.detach(), reduction="none", soft_label=True
    ),
    "nll_loss": lambda x, y, i: F.nll_loss(x, i[:, 0], reduction="none", ignore_index=1),
    "bce": lambda x, y, i: F.binary_cross_entropy(
        x.nan_to_num().clip(0, 1), y.detach(), reduction="none"
    ),
    "masked entropy": lambda x, y, i: -((p := F.softmax(x)) * p.log()).sum(-1),
}


class Probe:
    """A function's results, and its gradients when the results' gradients are ``weights``."""

    def __init__(self, function):
        self.function = function

    @oarlock.compile
    def run(self, x, y, i, weights):
        x, y = x.detach().clone(), y.detach().clone()
        x.stop_gradient = y.stop_gradient = x.dtype != paddle.float32
        results = self.function(x, y, i)
        results = [*results] if isinstance(results, tuple | list) else [results]
        smooth = [z for z in results if z.dtype == paddle.float32 and not z.stop_gradient]
        loss = sum((z.flatten() * weights[: z.size]).sum() for z in smooth)
        grads = paddle.grad(loss, [x, y], allow_unused=True) if smooth else []
        return [z.detach() for z in (*results, *grads) if z is not None]


def both_ways(probe, cases):
    """The results of each case when run eagerly, those when compiled, and the warnings."""
    outcomes, cases = [], [[*map(paddle.to_tensor, arrays)] for arrays in cases]
    for mode in (eagerly(), device.configured("cpu", 1, "tuned")):
        paddle.seed(0)
        with mode, warnings_heard() as heard:
            outcomes.append([[x.numpy() for x in probe.run(*tensors)] for tensors in cases])
    return *outcomes, heard


def assert_same(paddles, ours, infinity_is_nan=False):
    for index, (expected, found) in enumerate(zip(paddles, ours, strict=True)):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind == "f":
            if infinity_is_nan:
                found, expected = (np.where(np.isinf(x), np.nan, x) for x in (found, expected))
            np.testing.assert_allclose(found, expected, 1e-4, 2e-5, err_msg=f"result {index}")
        else:
            np.testing.assert_array_equal(found, expected)


def edge_values(seed):
    """Two operands and the results' gradients, of which a share, perhaps none, is extreme."""
    rng = np.random.default_rng(seed)

    def values(shape, plain, extreme, share):
        picks = rng.choice(extreme, shape), rng.choice(plain, shape)
        return np.where(rng.random(shape) < share, *picks).astype(np.float32)

    x, y = values((2, *SHAPE), PLAIN, EXTREME, rng.choice([0, 0.1, 0.4]))
    return x, y, INDICES, values(600, [1, -0.5, 2, 0], [np.inf, np.nan], rng.choice([0, 0, 0.1]))


@cache
def probe_of(function):
    """One for all the examples, so that the function is traced once."""
    return Probe(function)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.quick("*-0")
def test_floats_at_the_edges(name, seed):
    cases = [edge_values([seed, index]) for index in range(10)]
    paddles, ours, heard = both_ways(probe_of(FLOATS[name]), cases)
    assert not heard
    for (*_, weights), expected, found in zip(cases, paddles, ours, strict=True):
        # A gradient that comes in broken must go out broken, but it may do so in another way.
        assert_same(expected, found, infinity_is_nan=not np.isfinite(weights).all())
