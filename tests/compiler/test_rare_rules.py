"""Sorting, einsum, assignment, recurrent layers, distributions and noise, against eager Paddle."""

from functools import partial
from unittest import mock

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from compiler_tools import Differentiated, assert_compiles_alike, warnings_heard
from paddle import nn
from paddle.distribution import Categorical, Normal
from paddle.nn.utils import spectral_norm_hook, weight_norm_hook
from test_edges import INDICES
from test_rules import normal

from oarlock.compiler import tracing


def assigned(x, index, value):
    y = x * 1
    y[index] = value
    return y


def normals(x, i):
    one, other = Normal(x, x.exp()), Normal(x.flip(0), x.abs() + 1)
    drawn = one.sample(), one.sample([2]), one.rsample(), one.rsample([3])
    return *drawn, one.log_prob(x.cos()), one.entropy(), one.kl_divergence(other)


def categoricals(x, i):
    one, other = Categorical(x.exp()), Categorical(x.flip(0).abs())
    return one.sample([3]), one.entropy(), one.probs(i), one.log_prob(i), one.kl_divergence(other)


def noise(x, i):
    paddle.bernoulli(x.detach().sigmoid())  # unused, but it moves the generator on
    shares = F.softmax(x).detach()
    return (
        *(paddle.multinomial(shares), paddle.randn([3]), paddle.multinomial(shares, 4)),
        *(paddle.multinomial(shares[0], 9, True), paddle.bernoulli(shares), F.dropout(x)),
        *(F.gumbel_softmax(x, 0.5), paddle.rand([2]), F.gumbel_softmax(x, hard=True, axis=0)),
        paddle.poisson(shares * 9),
    )


CASES = {
    "normal": normals,
    "categorical": categoricals,
    "noise": noise,
    "einsum": lambda x, i: (
        *(paddle.einsum(way, x) for way in ("ij->ji", "ij->", "...j->...")),
        *(paddle.einsum(way, x, x.cos()) for way in ("ij,kj", "ij,ij->i", "ij,kl->li", "ij,ij->")),
        paddle.einsum("bij,bjk->kbi", x.reshape([5, 2, 3]), x.reshape([5, 3, 2])),
        paddle.einsum("...j,...jk->...k", x[:1, :3], x.reshape([5, 3, 2])),
        paddle.einsum("ij,kj,k->i", x, x, x[:, 0]),
    ),
    "slices set": lambda x, i: (
        *(assigned(x, 0, x[1, 1]), assigned(x, (slice(1, 4, 2), None, 2), x[:2, :1])),
        *(assigned(x, (..., -1), x[:, 0]), assigned(x, slice(None, None, -2), x[:1])),
        *(assigned(x, (1, slice(2, None)), x[:1, :4]), assigned(x, (1, 2), 0.5)),
        *(assigned(i, 0, 7), assigned(x > 0, 1, True), assigned(x.detach(), 2, x[0])),
    ),
    "indices set": lambda x, i: (
        *(assigned(x, i[:3, 0], x[2:]), assigned(x, (i[:, 0], i[:, 1]), 2.0)),
        *(assigned(x, x > 0, 0.0), assigned(x, (slice(None), i[0]), x[:, 4:])),
        assigned(x, (slice(1, 3), i[0]), 1.0),
    ),
    "repeated indices set": lambda x, i: (
        *(assigned(x, i[:, 0], x.cos()), assigned(x, i[:, 0] - 4, x[0]), assigned(x, i, x[0, 0])),
        *(assigned(x, (slice(None), i[:, 1]), x[:, 1:]), assigned(x, (i[:, 0], i[:, 0]), x[:, 0])),
        *(
            assigned(x, (slice(1, 3), i[1]), x[:2, :2]),
            assigned(x, x[:, 0] > 0, x[1]),
        ),
    ),
    "scatters": lambda x, i: (
        *(paddle.index_put(x, (i[:, 0],), x.cos(), adds) for adds in (False, True)),
        *(x.put_along_axis(i, x[:, :2], 1, way) for way in ("assign", "add", "mul", "amax")),
        *(x.scatter(i[:, 0], x.cos(), overwrite) for overwrite in (False, True)),
        *(paddle.scatter_nd_add(x, i, x[:, 0]), x.index_add(i[:, 0], 0, x.cos())),
    ),
    "in place": lambda x, i: (
        paddle._C_ops.index_put_(x.cos(), [i[:, 0]], x, False),
        paddle._C_ops.scatter_(x.cos(), i[:, 0], x, True),
        paddle._C_ops.put_along_axis_(x.cos(), i, x[:, :2], 1, "add", True),
        paddle._C_ops.index_add_(x.cos(), i[:, 0], x, 0),
    ),
    "diagonals": lambda x, i: (
        *(paddle.diag(x[0], 1), paddle.diag(x), x.diagonal(1), x.trace()),
        paddle.diag_embed(x.detach()),
    ),
    "norms": lambda x, i: (
        *(F.group_norm(x, 2, weight=x[0], bias=x[1]), F.group_norm(x.reshape([1, 6, 5]), 3)),
        *(paddle._C_ops.squared_l2_norm(x), nn.clip.clip_by_norm(x.detach(), 1.0)),
    ),
    "weight norm": lambda x, i: [
        weight_norm_hook._weight_norm(x, g, axis)
        for g, axis in ((x[:, 0], 0), (x[0], 1), (x[0, 0], -1))
    ],
    "supports": lambda x, i: (
        *((support := paddle.linspace(-2, 2, 7)), paddle.searchsorted(support, x.detach())),
        *(paddle.bucketize(x.detach(), support, right=True), x.fmax(x.cos()), x.fmin(x[0])),
        F.cross_entropy(x, i[:, 0], label_smoothing=0.1),
    ),
    "gamma": lambda x, i: (x.exp().lgamma(), x.exp().digamma()),
    "pads": lambda x, i: [
        F.pad(x[None, None], [1, 2, 0, 1], way) for way in ("constant", "replicate")
    ],
    "others": lambda x, i: (
        *(paddle.outer(x[0], x[1]), F.conv1d(x[None], x[None, :, :2], padding=1)),
        *(F.adaptive_avg_pool2d(x[None, None], 2), paddle.addmm(x[0, :5], x, x.t())),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    assert_compiles_alike(CASES[name], [normal([5, 6]), INDICES], tolerance=1e-4)


def test_spectral_norm():
    def make():
        layer = nn.Linear(6, 4)
        layer.norm = spectral_norm_hook.SpectralNorm.apply(layer, "weight", 2, 1, 1e-12)
        return [layer]

    def function(x, layer):
        return x @ layer.norm.compute_weight(layer, do_power_iteration=True)

    assert_compiles_alike(function, [normal([5, 6])], make)


@pytest.mark.parametrize(
    ("function", "draws"), [(F.dropout, True), (paddle.bernoulli, True), (F.relu, False)]
)
def test_a_graph_says_whether_it_draws_from_paddle(function, draws):
    with mock.patch.object(tracing, "lower", wraps=tracing.lower) as lower, paddle.no_grad():
        Differentiated(function, [np.full(3, 0.5, np.float32)]).run()
    assert lower.call_args.args[0].draws_from_paddle is draws


@pytest.mark.parametrize(
    "options", [{}, {"num_layers": 2, "direction": "bidirect", "time_major": True}], ids=len
)
@pytest.mark.parametrize(
    "kind", [nn.GRU, nn.LSTM, nn.SimpleRNN, partial(nn.SimpleRNN, activation="relu")]
)
def test_recurrent_layers(kind, options):
    def function(x, layer):
        first, state = layer(x)
        second, state = layer(x * 30, state)
        return first, second, *(state if isinstance(state, tuple) else [state])

    assert_compiles_alike(function, [normal([3, 2, 4])], lambda: [kind(4, 5, **options)], 1e-4)


@pytest.mark.parametrize("reason", ["dropout", "sequence_length"])
def test_recurrent_layers_that_run_as_written(reason):
    layer = nn.GRU(4, 5, 2, dropout=0.5 * (reason == "dropout"))
    lengths = None if reason == "dropout" else paddle.to_tensor([1, 2, 2], "int32")
    with warnings_heard() as heard:
        Differentiated(lambda x, gru: gru(x, None, lengths)[0], [normal([3, 2, 4])], [layer]).run()
    assert reason in heard[0]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: assigned(x, x > 0, x[0]), "through a mask"),
        (lambda x: x.masked_fill(x > 0, x[0]), "that masked_fill sets"),
        (lambda x: assigned(x, x.argmax(), x[0]), "bound or a setting from a tensor"),
        (lambda x: x.repeat_interleave(x.detach().astype("int64").abs() + 1), "repeat_interleave"),
    ],
)
def test_what_runs_as_written(function, reason):
    with warnings_heard() as heard:
        Differentiated(function, [normal([3])]).run()
    assert reason in heard[0]
