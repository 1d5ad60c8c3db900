"""Each rule's values and gradients against eager Paddle's, alone and in random graphs."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from compiler_tools import Differentiated, assert_compiles_alike
from hypothesis import given, settings
from hypothesis import strategies as st
from paddle import nn

from oarlock.compiler.rules import RULES

ACTIVATIONS = "relu relu6 leaky_relu tanh sigmoid log_sigmoid softplus softsign elu celu selu"
ACTIVATIONS += " gelu silu swish mish hardtanh hardsigmoid hardswish"
SMOOTH = {
    **{name: getattr(F, name) for name in ACTIVATIONS.split()},
    **{name: getattr(paddle, name) for name in ("abs", "square", "sin", "cos", "erf", "neg")},
    "tanh gelu": lambda x: F.gelu(x, approximate=True),
    "sharp softplus": lambda x: F.softplus(x, beta=3, threshold=2),
    "exp": lambda x: x.clip(max=3).exp() + x.clip(-2, 2).expm1(),
    "logs": lambda x: (y := x.abs() + 0.1).log() + y.log2() + y.log1p(),
    "roots": lambda x: (y := x * x + 0.5).sqrt() + y.rsqrt() + y.reciprocal(),
    "powers": lambda x: x**2 + x.pow(3) * 0.1 + (x * x + 1) ** 0.7 + 0.9 ** x.clip(-3, 3),
    "numbers": lambda x: 1 - 2 * x / 3 + 1 / (2 + x * x) + paddle.scale(x, 2, 1, False),
    "atanh": lambda x: (0.9 * x.tanh()).atanh(),
    "detach": lambda x: x * x.detach().clone(),
}
STEPPED = {
    "rounding": lambda x: x.floor() + x.ceil() + x.round() + x.trunc() + x.sign() + x,
    "casts": lambda x: (x.astype("int64") * 2 + 1, x.astype("bool"), (x > 0).astype("float32") * x),
    "division": lambda x: (x % 1.5, x.astype("int32") // 2, x.astype("int64") % 3),
    "flags": lambda x: ((x > 0) & ~(x >= 1) | (x == -1) ^ (x != 0), (x < 0).any(0), (x <= 9).all()),
    "logic": lambda x: [
        f(x > 0, x < 1) for f in (paddle.logical_and, paddle.logical_or, paddle.logical_xor)
    ],
    "checks": lambda x: ((1 / x).isinf(), (x / x).isnan(), x.log().isfinite().logical_not()),
    "clip": lambda x: x.clip(-1, 0.5) + x.clip(min=0),
    "masked_fill": lambda x: x.masked_fill(x > 0, -7.0),
}
ALONG = {
    **{
        name: lambda x, axis, name=name: getattr(paddle, name)(x, axis=axis, keepdim=True)
        for name in ("sum", "mean", "max", "min", "amax", "amin", "logsumexp")
    },
    "softmax": F.softmax,
    "log_softmax": F.log_softmax,
    "cumsum": paddle.cumsum,
    "flip": paddle.flip,
    "roll": lambda x, axis: x.roll(2, axis),
    "norm": lambda x, axis: (x + 9).norm(axis=axis, keepdim=True),
    "split": lambda x, axis: paddle.concat([x, x * 2], axis).split(2, axis)[1],
    "stack": lambda x, axis: paddle.stack(x.unbind(axis)[::-1], axis),
    "swap": lambda x, axis: (
        x.transpose([*range(x.ndim)][::-1]).tanh().transpose([*range(x.ndim)][::-1])
    ),
    "first": lambda x, axis: x.slice([axis], [0], [1]),
    "select": lambda x, axis: x.index_select(paddle.zeros([x.shape[axis]], "int64"), axis),
    "product": lambda x, axis: (
        x @ (x.reshape([-1, x.shape[-1]]).t() @ x.reshape([-1, x.shape[-1]])).tanh()
    ),
}
PAIRS = {
    "add": lambda x, y: x + y,
    "subtract": lambda x, y: x - y,
    "multiply": lambda x, y: x * y,
    "divide": lambda x, y: x / (y * y + 1),
    "maximum": paddle.maximum,
    "minimum": paddle.minimum,
    "where": lambda x, y: paddle.where(x + y > 0.1234, x, y),
}
MOVES = {
    "slices": lambda x, i: (
        x[1:, -2:],
        x[::2, ::-1],
        x[2],
        x[..., None],
        x[1, 2],
        x[:, -1],
        x[:, 3:0:-2],
    ),
    "fancy": lambda x, i: (x[paddle.arange(5), i[:, 0]], x[i[:, 0] - 1], x[:, [0, 2, 2]]),
    "gathers": lambda x, i: (
        *(x.take_along_axis(i, 1), x.take_along_axis(i[:1, :1], 0), paddle.index_sample(x, i)),
        *(x.gather(i[:, 0]), x.gather(i[:, 1], axis=1), paddle.gather_nd(x, i)),
    ),
    "one_hot": lambda x, i: (F.one_hot(i[:, 0], 6) * x, F.one_hot(i, 4)),
    "embedding": lambda x, i: (F.embedding(i, x), F.embedding(i, x, padding_idx=1)),
    "argmax": lambda x, i: (x.argmax(), x.argmax(0), x.argmin(1, keepdim=True)),
    "reductions": lambda x, i: (
        *(x.sum(), x.mean([0, 1]), x.max(), x.std(0), x.var(), (x + 9).prod(1) / 1e5, x.cumsum()),
        *(x.norm(), F.normalize(x), x.reshape([5, 2, 3]).sum([0, 2]), i.sum(), x.logsumexp()),
    ),
    "shapes": lambda x, i: (
        *(x.t().flatten(), x.unsqueeze(0).expand([2, 5, 6]).squeeze(), x.tile([2, 1, 3])),
        *(x.repeat_interleave(2, 0), x.split([1, -1, 2], 1)[1], *paddle.unstack(x)),
        *(x[:1].expand_as(x), paddle.tril(x, 1), paddle.triu(x), F.pad(x, [1, 0, 2, 3], value=2.0)),
        *paddle.broadcast_tensors([x[:1], x[:, :1]]),
    ),
    "constants": lambda x, i: (
        x * paddle.arange(6, dtype="float32") + paddle.eye(5, 6),
        paddle.full_like(x, 2) + x.numel(),
        x + paddle.to_tensor([1.0, 2, 3, 4, 5, 6]) + paddle.ones(paddle.shape(x)),
    ),
    "products": lambda x, i: (
        *(x @ x[0], x[:, 0] @ x, x[0] @ x[1], x.dot(x), x @ x[:1].t(), x[:, :1] @ x[:1]),
        *(paddle.matmul(x, x, a, not a) for a in (True, False)),
        paddle.matmul(x[:, :5], x[:, 1:], True, True),
        paddle.bmm(x.reshape([5, 2, 3]), x.reshape([5, 3, 2])),
        x[:3, :2] @ x.reshape([5, 2, 3]),
        x.reshape([5, 2, 3]) @ x[:1].reshape([1, 3, 2]),
    ),
    "losses": lambda x, i: (
        *(loss(x, x.flip(0) * 2) for loss in (F.mse_loss, F.l1_loss, F.smooth_l1_loss)),
        *(F.cross_entropy(x, i[:, 0]), F.cross_entropy(x, i[:, :1], ignore_index=1)),
        F.cross_entropy(x, F.softmax(x.flip(0)).detach(), soft_label=True),
        *(F.nll_loss(x, i[:, 0], reduction=way) for way in ("mean", "sum", "none")),
        F.binary_cross_entropy_with_logits(x, (x.flip(0) > 0).astype("float32").detach()),
        F.binary_cross_entropy(F.sigmoid(x), F.sigmoid(x.flip(0)).detach()),
        F.kl_div(F.log_softmax(x), F.softmax(x.flip(0)).detach(), "batchmean"),
    ),
    "noise": lambda x, i: (
        *(
            x * paddle.randn(x.shape),
            x + paddle.uniform([6]),
            paddle.rand([2]),
            paddle.randn_like(x),
        ),
        *(paddle.normal(x, x * x), paddle.randint(2, 9, [4]), paddle.randperm(5)),
        *(
            F.dropout(x, 0.3),
            F.dropout(x, 0.3, mode="downscale_in_infer"),
            F.dropout(x, 0.3, training=False),
        ),
        (normal := paddle.distribution.Normal(x, x.exp())).log_prob(normal.rsample([1])),
    ),
}
LAYERS = {
    "linear": (lambda: nn.Sequential(nn.Linear(7, 33), nn.ReLU(), nn.Linear(33, 1)), [2, 9, 7]),
    "wide": (
        lambda: nn.Sequential(*(f for _ in "123" for f in (nn.Linear(200, 200), nn.ReLU()))),
        [99, 200],
    ),
    "layer norm": (
        lambda: nn.Sequential(
            nn.LayerNorm([3, 5]),
            nn.LayerNorm(5, weight_attr=False, bias_attr=False),
        ),
        [4, 3, 5],
    ),
    "batch norm": (lambda: nn.Sequential(nn.BatchNorm1D(3), nn.PReLU(3)), [6, 3]),
    "batch norm of images": (lambda: nn.BatchNorm2D(3), [4, 3, 2, 5]),
    "fixed batch norm": (lambda: nn.BatchNorm1D(3, use_global_stats=True), [6, 3]),
    "gru": (lambda: nn.GRUCell(3, 17), [4, 3]),
    "lstm": (lambda: nn.LSTMCell(3, 5), [4, 3]),
    "convolutions": (
        lambda: nn.Sequential(
            nn.Conv2D(2, 9, (3, 2), (2, 1), (1, 2)),
            nn.Tanh(),
            nn.Conv2D(9, 3, 2, padding="same"),
            nn.Conv2D(3, 1, 2, dilation=2),
        ),
        [3, 2, 9, 7],
    ),
    "pooling": (lambda: nn.Sequential(nn.MaxPool2D(3, 2, 1), nn.AvgPool2D(2, 1, 1)), [2, 3, 7, 8]),
}


def normal(shape, seed=0):
    return (2 * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)


def test_element_wise_functions():
    assert_compiles_alike(lambda x: [f(x) for f in SMOOTH.values()], [normal([37, 19])])


@pytest.mark.parametrize("name", STEPPED)
def test_functions_with_steps_agree_on_the_steps_too(name):
    assert_compiles_alike(STEPPED[name], [np.arange(-12, 12, dtype=np.float32).reshape(4, 6) / 4])


def test_ties_share_gradients_as_in_paddle():
    def function(x, y):
        along = [ALONG[name](x, 1) for name in ("max", "min", "amax", "amin")]
        return [*along, paddle.maximum(x, y), 2 * paddle.minimum(x, y), F.relu(x), x.abs()]

    assert_compiles_alike(function, [normal([5, 6], seed).round().clip(-1, 1) for seed in (0, 1)])


@pytest.mark.parametrize("name", MOVES)
def test_operators_that_index_reduce_and_draw(name):
    indices = np.array([[0, 3], [1, 1], [3, 2], [1, 0], [2, 2]])
    assert_compiles_alike(MOVES[name], [normal([5, 6]), indices])


@pytest.mark.filterwarnings("ignore:When training")
@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    def function(x, layer):
        if not isinstance(layer, nn.RNNCellBase):
            return layer(x)
        return layer(x * 2, layer(x)[1])[0]

    make, shape = LAYERS[name]
    assert_compiles_alike(function, [normal(shape)], lambda: [make()], tolerance=1e-4)


@st.composite
def graphs(draw):
    """Inputs that broadcast against each other, and steps that each read earlier values."""
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 7, 16, 17, 35]), min_size=1, max_size=3))
    shapes = [shape] + [
        [draw(st.sampled_from([n, 1])) for n in shape[draw(st.integers(0, len(shape) - 1)) :]]
        for _ in range(2)
    ]
    earlier = st.integers(0, 99)
    step = st.one_of(
        st.tuples(st.sampled_from(sorted(table)), earlier, earlier)
        for table in (SMOOTH, ALONG, PAIRS, PAIRS)
    )
    return shapes, draw(st.lists(step, min_size=3, max_size=14))


@settings(max_examples=80)
@given(graphs(), st.integers(0, 99))
def test_random_graphs(graph, seed):
    shapes, steps = graph

    def function(*values):
        values = [*values]
        for name, one, other in steps:
            x, y = values[-1 - one % len(values)], values[other % len(values)]
            if name in PAIRS:
                values.append(PAIRS[name](x, y + 0.37))  # so that rounding decides no tie
            else:
                values.append(SMOOTH[name](x) if name in SMOOTH else ALONG[name](x, other % x.ndim))
        return values[-1], values[len(values) // 2]

    arrays = [normal(shape, seed + index) / 2 for index, shape in enumerate(shapes)]
    assert_compiles_alike(function, arrays, tolerance=3e-4)


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sigmoid", "log1p", "expm1"])
def test_our_own_series_are_accurate_over_the_whole_range(name):
    sizes = np.geomspace(1e-30, 87 if name != "log" else 3e38, 4001)
    x = np.concatenate([sizes, -sizes, [0, 1e-42, 88.7, 89, -1, np.inf, -np.inf, np.nan]]).astype(
        np.float32
    )
    exact = (lambda x: 1 / (1 + np.exp(-x))) if name == "sigmoid" else getattr(np, name)
    function = getattr(paddle.nn.functional if name == "sigmoid" else paddle, name)
    with paddle.no_grad(), np.errstate(all="ignore"):
        ours = Differentiated(function, [x]).run()[0].numpy()
        np.testing.assert_allclose(ours, exact(x.astype(float)).astype(np.float32), 3e-6, 1e-37)


@pytest.mark.parametrize("function", [lambda x, i: x.gather(i), lambda x, i: F.one_hot(i, 3)])
def test_an_index_out_of_range_raises_and_reads_nothing(function):
    case = Differentiated(function, [normal([3]), np.array([0, 2])])
    case.run()
    case.inputs[1][1] = 3
    with pytest.raises((IndexError, ValueError), match="less than"):  # in eager Paddle's words
        case.run()


def test_every_rule_with_a_gradient_has_its_forward_rule():
    assert {name.removesuffix("_grad") for name in RULES} - {"batch_norm"} <= RULES.keys()
