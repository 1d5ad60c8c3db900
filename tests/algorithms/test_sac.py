"""SAC against PARL's, and its discrete form and temperature against NumPy."""

import copy

import oarlock  # noqa: F401

# isort: split
import numpy as np
import paddle
import parl
import pytest
from plain_models import TwinModel, assert_same_weights, dense, random_batch
from scipy import special

from oarlock.algorithms import SAC
from oarlock.backend import device
from oarlock.envs import ActionShape, Team
from oarlock.models import SACModel

TEAM = Team(("agent",), (5,), (ActionShape(2),))


class ParlsModel(TwinModel):
    def __init__(self):
        super().__init__(5, 2)
        self.actor = dense(5, 32, 4)

    def policy(self, obs):
        mean, log_std = self.actor(obs).split(2, axis=1)
        return 0.3 * mean, 0.3 * log_std - 1  # off tanh's ends, where PARL adds 1e-6 to its slope


def test_sac_with_a_fixed_temperature_is_parls(kernels, monkeypatch):
    model, rng, noise = ParlsModel(), np.random.default_rng(0), np.random.default_rng(7)
    settings = {"gamma": 0.9, "tau": 0.1, "alpha": 0.3, "actor_lr": 0.002, "critic_lr": 0.003}
    ours, theirs = (
        SAC(model, seed=7, **settings),
        parl.algorithms.SAC(copy.deepcopy(model), **settings),
    )

    def same_noise(normal, shape):
        return normal.loc + normal.scale * device.tensor(
            noise.standard_normal((1, 32, 2), np.float32)
        )

    monkeypatch.setattr(paddle.distribution.Normal, "sample", same_noise)
    for _ in range(5):
        batch = random_batch(rng, TEAM)
        for loss, expected in zip(ours.learn(*batch), theirs.learn(*batch), strict=True):
            assert loss.item() == pytest.approx(expected.item(), abs=1e-4)
    assert_same_weights(ours.model, theirs.model, atol=2e-4)
    assert_same_weights(ours.target_model, theirs.target_model, atol=2e-4)


@pytest.mark.parametrize("target_entropy", [0.1, 5])
def test_discrete_sac_takes_the_expectation_over_allowed_choices(target_entropy):
    team, rng = Team(("agent",), (5,), (ActionShape.discrete(3),)), np.random.default_rng(0)
    model = SACModel(team, [8], seed=0)
    sac = SAC(model, 0.9, alpha=0.5, critic_lr=0, target_entropy=target_entropy, alpha_lr=0.01)
    obs, _, reward, next_obs, terminal = random_batch(rng, team)
    action, allowed = np.eye(3)[rng.integers(3, size=32)], np.tile([1, 0, 1], (32, 1))

    def soft_value(x, columns):
        least = np.minimum(*(q.numpy() for q in model.value(x, device.tensor(action))))[:, columns]
        log_pi = special.log_softmax(model.policy(x)[0].numpy()[:, columns], axis=1)
        return (np.exp(log_pi) * (least - 0.5 * log_pi)).sum(1, keepdims=True)

    target = reward.numpy() + 0.9 * (1 - terminal.numpy()) * soft_value(next_obs, [0, 2])
    taken = [
        (q.numpy() * action).sum(1, keepdims=True) for q in model.value(obs, device.tensor(action))
    ]
    expected = sum(((q - target) ** 2).mean() for q in taken), -soft_value(obs, [0, 1, 2]).mean()
    losses = sac.learn(
        obs, device.tensor(action), reward, next_obs, terminal, next_mask=device.tensor(allowed)
    )
    assert [loss.item() for loss in losses] == pytest.approx(expected, abs=1e-5)
    # Adam's first step is the rate: down if the entropy, about log 3, is above its target.
    assert sac.log_alpha.item() == pytest.approx(np.log(0.5) + 0.01 * np.sign(target_entropy - 1.1))
