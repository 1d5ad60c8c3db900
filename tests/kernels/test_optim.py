"""Adam, clipping and the target update against stock Paddle and hand-computed values."""

import copy

import numpy as np
import paddle
import pytest
import threadpoolctl
from plain_models import NormalisedModel, assert_same_weights, dense, unstack

import oarlock
from oarlock.backend import device
from oarlock.models import StackedMLP
from oarlock.optim import Adam, Muon, TargetUpdate, frozen


def stock_step(optimizer, loss):
    optimizer.clear_grad()
    loss.backward()
    optimizer.step()


@pytest.mark.parametrize("max_norm", [None, 0.05, 1e3])
def test_adam_follows_paddles(kernels, max_norm):
    ours = dense(5, 16, 3)
    theirs = copy.deepcopy(ours)
    adam = Adam(ours.parameters(), 0.01, max_grad_norm=max_norm, epsilon=1e-3)
    clip = max_norm and paddle.nn.ClipGradByGlobalNorm(max_norm)
    stock = paddle.optimizer.Adam(
        0.01, epsilon=1e-3, parameters=theirs.parameters(), grad_clip=clip
    )
    for _ in range(20):
        x = paddle.randn([8, 5])
        adam.minimise(ours(x).square().mean())
        stock_step(stock, theirs(x).square().mean())
    assert_same_weights(ours, theirs)


def test_each_stacked_network_is_clipped_by_its_own_norm(kernels):
    stack = StackedMLP([5], [[(0, slice(0, 5))], [(0, slice(0, 2))]], [8], [1, 1], seed=0)
    plain, scales = [unstack(stack, 0), unstack(stack, 1)], (1000.0, 0.01)
    adam = Adam(stack.parameters(), 0.01, max_grad_norm=0.5, stacked=True, epsilon=1e-3)
    stocks = [
        paddle.optimizer.Adam(
            0.01,
            epsilon=1e-3,
            parameters=net.parameters(),
            grad_clip=paddle.nn.ClipGradByGlobalNorm(0.5),
        )
        for net in plain
    ]
    for _ in range(5):
        x = paddle.randn([8, 5])
        adam.minimise((stack(x).square().mean(0) * paddle.to_tensor(scales)).sum())
        stock_step(stocks[0], scales[0] * plain[0](x).square().mean())
        stock_step(stocks[1], scales[1] * plain[1](x[:, :2]).square().mean())
    for member, network in enumerate(plain):
        assert_same_weights(unstack(stack, member), network)


@pytest.mark.parametrize("shape", [[16, 40], [1, 40, 16], [16, 10, 2, 2]])
def test_muon_moves_a_matrix_along_its_momentums_singular_vectors(kernels, shape):
    rng = np.random.default_rng(0)
    weight, bias, unused = (
        paddle.to_tensor(np.zeros(size, np.float32), stop_gradient=False)
        for size in (shape, [16], shape)
    )
    muon, mean, expected = Muon([bias, weight, unused], 0.01), 0, 0
    for grad in rng.normal(size=(3, *shape)):
        muon.minimise((weight * device.tensor(grad)).sum() + bias.sum())
        mean = 0.9 * mean + 0.1 * grad.reshape(-1, 16 if shape[0] == 1 else 40)
        left, _, right = np.linalg.svd(mean, full_matrices=False)
        expected -= 0.01 * 0.2 * 40**0.5 * (left @ right).reshape(shape)
    np.testing.assert_allclose(weight.numpy(), expected, atol=1e-5)
    np.testing.assert_allclose(bias.numpy(), -0.03, rtol=1e-4)  # Adam's, on a constant gradient
    assert not unused.numpy().any()


def test_a_parameter_that_the_loss_does_not_use_stays(kernels):
    used, unused = dense(2, 1), dense(2, 1)
    before = copy.deepcopy(unused)
    Adam(used.parameters() + unused.parameters(), 0.1).minimise(used(paddle.ones([1, 2])).sum())
    assert_same_weights(unused, before, atol=0)


def test_frozen_parameters_pass_gradients_on_and_get_none():
    network, x = dense(2, 1), paddle.to_tensor([[1.0, 2.0]], stop_gradient=False)
    with frozen(network.parameters()):
        network(x).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), network[0].weight.numpy().T)
    assert all(p.grad is None and not p.stop_gradient for p in network.parameters())


def test_the_target_follows_weights_statistics_and_buffers(kernels):
    source = NormalisedModel(3, 1)
    target = copy.deepcopy(source)
    for model, value in ((source, 10), (target, 2)):
        for tensor in model.state_dict().values():
            tensor.set_value(np.full(tensor.shape, value, tensor.numpy().dtype))
    TargetUpdate(source, target)(0.25)
    weights = target.get_weights()
    assert weights.pop("calls") == weights.pop("offset") == 10
    assert {"actor.0._mean", "actor.0._variance"} <= weights.keys()
    assert all((values == 4).all() for values in weights.values())


def test_a_buffer_that_the_model_replaces_still_reaches_the_target(kernels):
    source = NormalisedModel(3, 1)
    target = copy.deepcopy(source)
    update = TargetUpdate(source, target)
    source.offset = source.offset - np.inf
    update(0.1)
    assert target.offset.item() == -np.inf


def test_a_stack_with_a_plain_layer_learns_but_cannot_be_clipped_by_agent(kernels):
    stack, plain = StackedMLP([2], [[(0, slice(0, 2))]] * 2, [4], [1, 1]), dense(3, 1)
    parameters, before = stack.parameters() + plain.parameters(), plain[0].bias.item()
    Adam(parameters, 0.1, stacked=True).minimise(plain(paddle.ones([1, 3])).sum())
    assert plain[0].bias.item() == pytest.approx(before - 0.1)
    with pytest.raises(oarlock.InputError, match="stacked = False"):
        Adam(parameters, 0.1, stacked=True, max_grad_norm=1)


def test_threads_limits_every_pool_and_a_block_restores_them():
    def counts():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

    with device.configured("cpu", 1, "stock"):
        with device.configured("cpu", 2, "tuned"):
            assert counts() == {2}
        assert counts() == {1}
        assert not device.uses_kernels()


@pytest.mark.parametrize(("name", "message"), [("gpu:99", "not available"), ("cuda", "gpu:N")])
def test_a_device_that_is_not_there_is_refused(name, message):
    with pytest.raises(oarlock.InputError, match=message):
        oarlock.configure(name)


def test_frozen_leaves_frozen_what_was():
    network = dense(2, 1)
    network[0].bias.stop_gradient = True
    with frozen(network.parameters()):
        pass
    assert [p.stop_gradient for p in network.parameters()] == [False, True]


def test_muon_keeps_stacked_networks_apart(kernels):
    grads = np.random.default_rng(0).normal(size=(2, 16, 20))
    weights = [paddle.zeros(shape) for shape in ([2, 16, 20], [16, 20], [16, 20])]
    for weight, grad in zip(weights, (grads, *grads), strict=True):
        weight.stop_gradient = False
        Muon([weight], 0.01, stacked=weight.ndim == 3).minimise(
            (weight * device.tensor(grad)).sum()
        )
    np.testing.assert_allclose(weights[0].numpy(), paddle.stack(weights[1:]).numpy(), atol=1e-6)


@pytest.mark.parametrize("kind", [Adam, Muon])
def test_what_has_no_gradient_does_not_drift_on_momentum(kernels, kind):
    stack, unused = (paddle.ones([2, 16, 16]) for _ in range(2))
    stack.stop_gradient = unused.stop_gradient = False
    optimizer = kind([stack, unused], 0.1, stacked=True)
    optimizer.minimise((stack * unused).sum())
    before = stack.numpy(), unused.numpy()
    optimizer.minimise(stack[0].sum())
    assert (stack[0].numpy() < before[0][0]).all()
    np.testing.assert_equal((stack[1].numpy(), unused.numpy()), (before[0][1], before[1]))
