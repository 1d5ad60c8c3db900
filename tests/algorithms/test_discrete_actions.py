"""Gumbel-softmax on mixed teams, with masks."""

from types import SimpleNamespace

import numpy as np
import paddle
import pytest

from oarlock.algorithms import MADDPG, MATD3
from oarlock.backend import device
from oarlock.envs import ActionShape, Team
from oarlock.models import MADDPGModel
from oarlock.models.actions import ActionHead

MIXED = (ActionShape.discrete(3), ActionShape(2), ActionShape.discrete(2, 4))
GROUPS = {
    MIXED: [slice(0, 3), slice(5, 7), slice(7, 11)],
    (ActionShape.discrete(3),) * 2: [slice(0, 3), slice(3, 6)],
}


def test_only_continuous_columns_are_squashed():
    output = ActionHead(MIXED).squash(paddle.full([1, 11], 2.0)).numpy()[0]
    np.testing.assert_allclose(output, [2] * 3 + [np.tanh(2)] * 2 + [2] * 6, rtol=1e-6)


def test_samples_follow_the_softmax_over_allowed_choices():
    head, rows = ActionHead(MIXED), 20_000
    logits = np.log([1, 2, 5, 1.5, 0.5, 1, 3, 1, 1, 90, 2])
    mask = np.arange(11) != 9
    tensors = (device.tensor(np.tile(x, (rows, 1))) for x in (logits, mask))
    action = head.sample(*tensors, np.random.default_rng(0)).numpy()
    expected = [1 / 8, 2 / 8, 5 / 8, *logits[3:5], 1 / 4, 3 / 4, 1 / 4, 1 / 4, 0, 2 / 4]
    np.testing.assert_allclose(action.mean(0, dtype=float), expected, atol=0.012)
    assert not action[:, 9].any()
    assert all((action[:, group].sum(1) == 1).all() for group in GROUPS[MIXED])


@pytest.mark.parametrize("actions", GROUPS)
def test_the_relaxed_action_and_its_gradient_are_each_groups_softmax(actions):
    head = ActionHead(actions)
    logits, direction = paddle.randn([6, head.size]), paddle.randn([6, head.size])
    logits.stop_gradient = False
    halves = SimpleNamespace(random=lambda shape, dtype: np.full(shape, 0.5, dtype))
    action = head.relax(logits, None, halves)  # the same noise on every choice changes no softmax
    (grad,) = paddle.grad((action * direction).sum(), logits)

    scores = logits.numpy()
    expected = direction.numpy().copy()  # a continuous column passes its gradient on
    for group in GROUPS[actions]:
        p = np.exp(scores[:, group]) / np.exp(scores[:, group]).sum(1, keepdims=True)
        np.testing.assert_allclose(action.numpy()[:, group], p, atol=1e-6)
        expected[:, group] = p * (expected[:, group] - (p * expected[:, group]).sum(1)[:, None])
    np.testing.assert_allclose(grad.numpy(), expected, atol=1e-5)


def test_the_relaxed_action_gives_nothing_to_what_is_forbidden():
    mask = device.tensor([[1, 0, 1, 1, 1, 0, 0, 0, 1, 0, 0]])
    action = (
        ActionHead(MIXED).relax(paddle.ones([1, 11]), mask, np.random.default_rng(0)).numpy()[0]
    )
    assert action[[1, 5, 6, 7, 8, 9, 10]].tolist() == [0, 0, 0, 0, 1, 0, 0]
    assert action[:3].sum() == pytest.approx(1)


@pytest.mark.parametrize("kind", [MADDPG, MATD3])
def test_the_target_never_counts_on_a_forbidden_action(kernels, kind):
    team = Team(("a",), (1,), (ActionShape.discrete(3),))
    model = MADDPGModel(team, hidden=(), twin=kind is MATD3)
    weights = {name: np.zeros_like(values) for name, values in model.get_weights().items()}
    weights["actor.bias_0"][0] = [60, 30, 0]  # the policy's order of preference
    for name in weights.keys() & {"critic.weight_0", "twin_critic.weight_0"}:
        weights[name][0, 1:, 0] = [100, 10, 1]  # Q of each action
    model.set_weights(weights)
    zeros = paddle.zeros([4, 1])
    allowed = paddle.to_tensor([[1.0, 1, 1], [0, 1, 1], [0, 0, 1], [0, 0, 0]])
    losses = kind(model, gamma=1).learn(
        zeros, paddle.zeros([4, 3]), zeros, zeros, zeros, mask=allowed, next_mask=allowed
    )
    assert (-losses.td_error.numpy()).ravel().tolist() == [100, 10, 1, 0]
    assert all(np.isfinite(values).all() for values in model.get_weights().values())
