"""A2C against PARL's, and both it and PPO against hand-computed values and SciPy."""

import copy

import oarlock

# isort: split
import numpy as np
import paddle
import parl
import pytest
from plain_models import PolicyValueModel, assert_same_weights, dense
from scipy import special, stats

from oarlock.algorithms import A2C, PPO
from oarlock.backend import device
from oarlock.envs import ActionShape
from oarlock.models import A2CModel, AtariModel, Distribution
from oarlock.models.actions import ActionHead
from oarlock.optim import RMSProp

MODELS = {
    "the user's": (lambda: PolicyValueModel(6, 3), (6,)),
    "dense": (lambda: A2CModel(6, 3, seed=0), (6,)),
    "convolutional": (
        lambda: AtariModel(3, (2, 14, 14), hidden=[16], frame_scale=1, seed=0),
        (2, 14, 14),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a2c_gives_parls_losses_and_weights(kernels, name):
    build, shape = MODELS[name]
    model, rng = build(), np.random.default_rng(0)
    ours, theirs = A2C(model, vf_loss_coeff=0.7), parl.algorithms.A2C(copy.deepcopy(model), 0.7)
    for scale in (1, 30, 1, 30, 1):  # at 30 the gradient is clipped
        obs = device.tensor(rng.normal(size=(16, *shape)))
        actions = paddle.to_tensor(rng.integers(3, size=16))
        batch = (obs, actions, *(device.tensor(scale * rng.normal(size=16)) for _ in range(2)))
        expected = [loss.item() for loss in theirs.learn(*batch, 0.002, -0.05)]
        losses = [loss.item() for loss in ours.learn(*batch, 0.002, -0.05)]
        assert losses == pytest.approx(expected, rel=1e-4)
    assert_same_weights(ours.model, theirs.model, atol=1e-4)
    for method in ("predict", "value"):
        mine, parls = (getattr(algorithm, method)(obs).numpy() for algorithm in (ours, theirs))
        np.testing.assert_allclose(mine, parls, atol=1e-3)
    for mine, parls in zip(ours.prob_and_value(obs), theirs.prob_and_value(obs), strict=True):
        np.testing.assert_allclose(mine.numpy(), parls.numpy(), atol=1e-3)


def test_the_trunk_runs_once_in_an_update():
    model, calls = PolicyValueModel(6, 3), []
    model.trunk.register_forward_pre_hook(lambda *_: calls.append(1))
    zeros = paddle.zeros([4])
    A2C(model).learn(paddle.ones([4, 6]), zeros, zeros, zeros, 0.001, -0.01)
    assert len(calls) == 1


def fixed_model():
    """Probabilities 1/4 and 3/4, and a value of 2."""
    model = A2CModel(1, 2, hidden=())
    model.actor.bias_0.set_value(np.log([[1, 3]], dtype="float32"))
    model.critic.bias_0.set_value(np.full((1, 1), 2, "float32"))
    return model


ENTROPY = -(0.25 * np.log(0.25) + 0.75 * np.log(0.75))


def test_mean_losses_by_hand():
    batch = map(device.tensor, ([[0], [0]], [0, 1], [[2], [-1]], [5, 1]))
    losses = A2C(fixed_model(), 0.1, mean_losses=True).learn(*batch, 0, -0.5)
    policy, value = -(2 * np.log(0.25) - np.log(0.75)) / 2, (9 + 1) / 4
    expected = [policy + 0.1 * value - 0.5 * ENTROPY, policy, value, ENTROPY]
    assert [loss.item() for loss in losses] == pytest.approx(expected)


def test_ppo_clips_only_what_would_gain_from_going_further():
    ratios, advantages = np.array([1.5, 1.5, 0.5, 0.5, 1.1]), [1, -1, 1, -1, 2]
    batch = map(device.tensor, (np.zeros((5, 1)), np.zeros(5), advantages, np.zeros(5)))
    losses = PPO(fixed_model()).learn(*batch, 0, 0, log_probs=device.tensor(np.log(0.25 / ratios)))
    assert losses[1].item() == pytest.approx(-(1.2 - 1.5 + 0.5 - 0.8 + 2.2) / 5, rel=1e-5)


@pytest.mark.parametrize("action", [2, -1, 0.5])
def test_an_action_out_of_range_raises(action):
    with pytest.raises(ValueError, match="out of range"):
        A2C(fixed_model()).learn(*map(device.tensor, ([[0]], [action], [1], [1])), 0, 0)


def test_groups_of_choices_with_a_mask():
    logits, mask = np.array([[0.5, -1, 9, 1, 2]]), np.array([[1, 1, 0, 1, 1]])
    head = ActionHead([ActionShape.discrete(3, 2)])
    policy = Distribution(head, device.tensor(logits), None, device.tensor(mask))
    first, second = special.softmax(logits[0, :2]), special.softmax(logits[0, 3:])
    assert policy.log_prob(device.tensor([[1, 0]])).item() == pytest.approx(
        np.log(first[1] * second[0])
    )
    assert policy.entropy().item() == pytest.approx(stats.entropy(first) + stats.entropy(second))
    assert policy.mode().tolist() == [[0, 1]]
    many = Distribution(head, device.tensor(logits.repeat(9000, 0)), None, device.tensor(mask))
    drawn = many.sample(np.random.default_rng(0)).numpy()
    assert drawn.max() == 1
    assert drawn.mean(0) == pytest.approx([first[1], second[1]], abs=0.015)


def test_the_gaussian_is_scipys():
    mean, std = np.array([0.5, -1]), np.array([2, 0.25])
    policy = Distribution(
        ActionHead([ActionShape(2)]), *map(device.tensor, (np.tile(mean, (9000, 1)), np.log(std)))
    )
    drawn, oracle = policy.sample(np.random.default_rng(0)).numpy(), stats.norm(mean, std)
    log_probs = policy.log_prob(device.tensor(drawn)).numpy()[:, 0]
    np.testing.assert_allclose(log_probs, oracle.logpdf(drawn).sum(1), atol=1e-4)
    assert policy.entropy().numpy()[0, 0] == pytest.approx(oracle.entropy().sum())
    assert drawn.std(0) == pytest.approx(std, rel=0.03)


def test_rmsprop_by_hand(kernels):
    network = dense(1, 1)
    start, optimizer = (
        network[0].bias.item(),
        RMSProp([network[0].bias], 0.1, decay=0.75, epsilon=1),
    )
    for slope in (4, 2):  # mean squares 4 and 4
        optimizer.minimise(slope * network(paddle.zeros([1, 1])).sum())
    assert network[0].bias.item() == pytest.approx(start - 0.1 * (4 + 2) / (2 + 1))


def test_a_model_without_the_methods_is_refused():
    with pytest.raises(oarlock.InputError, match=r"needs a model with policy\(\)"):
        A2C(dense(1, 1))
