"""The tuned dense path against stock Paddle's own layers."""

import numpy as np
import paddle
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from plain_models import unstack

from oarlock.backend import device
from oarlock.kernels import dense_cpu, loop
from oarlock.models import MLP, StackedMLP

# Around each edge of a tile, a panel and a block, and on both sides of the switch to the BLAS.
widths = st.sampled_from([1, 2, 5, 8, 9, 16, 17, 31, 32, 33, 64, 200])
batches = st.sampled_from([1, 3, 7, 8, 9, 14, 100, 256, 257, 600])
columns = st.tuples(st.integers(0, 1), st.integers(0, 10), st.integers(1, 30))
members = st.lists(
    st.tuples(st.lists(columns, min_size=1, max_size=3), widths), min_size=1, max_size=3
)


def close(actual, expected):
    scale = max(1.0, float(np.abs(expected).max()))
    np.testing.assert_allclose(actual, expected, atol=2e-5 * scale, rtol=0)


@settings(max_examples=60)
@given(members, st.lists(widths, max_size=3), batches)
@example([([(0, 0, 30)], 200), ([(1, 0, 9)], 3)], [256, 256], 300)
@example([([(0, 0, 30)], 256)], [300, 256, 384], 70)
def test_outputs_and_gradients_match_a_loop_over_linear_layers(kernels, members, hidden, batch):
    rng = np.random.default_rng(0)
    wiring = [[(s, slice(first, first + n)) for s, first, n in pieces] for pieces, _ in members]
    stack = StackedMLP([40, 11], wiring, hidden, [outputs for _, outputs in members], seed=0)
    plain = [unstack(stack, member) for member in range(len(members))]
    sources = [device.tensor(rng.normal(size=(batch, width))) for width in (40, 11)]
    for source in sources:
        source.stop_gradient = False

    output = stack(*sources)
    inputs = [paddle.concat([sources[s][:, cut] for s, cut in pieces], 1) for pieces in wiring]
    expected = paddle.concat([net(x) for net, x in zip(plain, inputs, strict=True)], 1)
    close(output.numpy(), expected.numpy())
    with paddle.no_grad():
        np.testing.assert_array_equal(stack(*sources).numpy(), output.numpy())

    direction = device.tensor(rng.normal(size=tuple(output.shape)))
    grads = paddle.grad(
        (output * direction).sum(), [*sources, *stack.parameters()], allow_unused=True
    )
    (expected * direction).sum().backward()
    for grad, source in zip(grads, sources, strict=False):
        close(*(np.zeros(source.shape) if x is None else x.numpy() for x in (grad, source.grad)))
    for member, network in enumerate(plain):
        for grad, parameter in zip(grads[2:], network.parameters(), strict=True):
            padded = np.zeros(grad.shape[1:])
            padded[tuple(slice(n) for n in parameter.shape)] = parameter.grad.numpy()
            close(grad.numpy()[member], padded)


def test_shared_weights_get_the_sum_of_their_members_gradients(kernels):
    wiring = [[(0, slice(0, 3))], [(0, slice(3, 6))]]
    stack = StackedMLP([6], wiring, [8], [2, 2], weight_sets=[0, 0], seed=0)
    plain, x = unstack(stack, 0), paddle.randn([5, 6])
    stack(x).square().sum().backward()
    (plain(x[:, :3]).square().sum() + plain(x[:, 3:]).square().sum()).backward()
    for shared, parameter in zip(stack.parameters(), plain.parameters(), strict=True):
        close(shared.grad.numpy()[0], parameter.grad.numpy())


def test_the_setting_decides_whether_the_kernel_runs(kernels, monkeypatch):
    calls, forward = [], loop.run
    monkeypatch.setattr(loop, "run", lambda *args: calls.append(forward(*args)))
    MLP(3, [4], 2)(paddle.ones([2, 3]))
    assert len(calls) == (kernels == "tuned")


def test_strided_and_float64_inputs_give_the_same_answer():
    network, wide = MLP(3, [8], 2, seed=0), paddle.randn([5, 6])
    expected = unstack(network, 0)(wide[:, 1:4]).numpy()
    close(network(wide[:, 1:4]).numpy(), expected)
    close(network(wide[:, 1:4].astype("float64")).numpy(), expected)


def test_a_strided_gradient_and_a_second_backward_pass():
    network, x = MLP(3, [8], 4, seed=0), paddle.randn([4, 3])
    plain, direction = unstack(network, 0), paddle.randn([4, 4])
    loss = (network(x).t() * direction).sum()
    network(paddle.randn([4, 3]))
    loss.backward(retain_graph=True)
    with pytest.raises(Exception, match="one backward pass for each forward pass"):
        loss.backward()
    (plain(x).t() * direction).sum().backward()
    for ours, theirs in zip(network.parameters(), plain.parameters(), strict=True):
        close(ours.grad.numpy()[0], theirs.grad.numpy())


@pytest.mark.parametrize("shared", [False, True])
def test_the_count_of_threads_changes_no_bit(shared):
    wiring = [[(0, slice(20))], [(0, slice(10, 30))], [(0, slice(5, 25))]]
    network = StackedMLP(
        [30],
        wiring,
        [200, 128],
        [1, 1, 1] if shared else [1, 7, 2],
        weight_sets=[0, 0, 0] if shared else None,
        seed=0,
    )
    x, results = paddle.randn([300, 30]), []
    x.stop_gradient = False
    for threads in (1, 2, 5):
        with device.configured("cpu", threads, "tuned"):
            output = network(x)
            grads = paddle.grad(output.square().sum(), [x, *network.parameters()])
            results.append([each.numpy() for each in (output, *grads)])
    np.testing.assert_equal(results[1:], results[:1] * 2)


def test_compiled_kernels_are_cached():
    assert dense_cpu.forward.stats.cache_path


@pytest.mark.parametrize("width", [16, 20, 256])
def test_a_nan_is_not_hidden_by_the_relu(width):
    x = np.ones((64, 3))
    x[0, 0] = np.nan
    output = MLP(3, [width, width], 1)(device.tensor(x)).numpy()
    assert np.isnan(output).ravel().tolist() == [True] + [False] * 63


@pytest.mark.parametrize("shapes", [([2, 4], [2, 1]), ([3], [1]), ([2, 3], [3, 1]), ([2, 3],)])
def test_wrong_inputs_are_refused_before_memory_is_read(kernels, shapes):
    with pytest.raises(ValueError, match=r"takes inputs shaped \[batch, 3\], \[batch, 1\]"):
        MLP([3, 1], [4], 1)(*(paddle.ones(shape) for shape in shapes))


def test_each_member_starts_at_the_scale_of_its_own_fan_in():
    stack = StackedMLP([400], [[(0, slice(0, 400))], [(0, slice(0, 25))]], [200], [1, 1], seed=0)
    wide, narrow = stack.weight_0.numpy()
    assert wide.std() == pytest.approx(1 / np.sqrt(3 * 400), rel=0.05)
    assert narrow[:25].std() == pytest.approx(1 / np.sqrt(3 * 25), rel=0.05)
    assert not narrow[25:].any()
