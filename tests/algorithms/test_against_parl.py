"""From the same weights and batches, our algorithms go where PARL's go."""

import copy

import oarlock  # noqa: F401

# isort: split
import numpy as np
import parl
import pytest
from plain_models import PlainModel, TwinModel, assert_same_weights, random_batch, unstack

from oarlock.agents import DDPGAgent
from oarlock.algorithms import DDPG, TD3
from oarlock.envs import ActionShape, Team
from oarlock.models import DDPGModel

TEAM = Team(("agent",), (5,), (ActionShape(2),))
SETTINGS = {"gamma": 0.9, "tau": 0.1, "actor_lr": 0.002, "critic_lr": 0.003}


def as_plain(model):
    plain = PlainModel(5, 2) if model.twin_critic is None else TwinModel(5, 2)
    plain.actor, plain.critic = unstack(model.actor, 0), unstack(model.critic, 0)
    if model.twin_critic is not None:
        plain.twin = unstack(model.twin_critic, 0)
    return plain


@pytest.mark.parametrize("built_in", [True, False], ids=["our model", "the user's model"])
def test_ddpg(kernels, built_in):
    model = DDPGModel(TEAM, (32, 32), seed=0) if built_in else PlainModel(5, 2)
    plain = as_plain if built_in else copy.deepcopy
    ours, theirs = DDPG(model, **SETTINGS), parl.algorithms.DDPG(plain(model), **SETTINGS)
    rng = np.random.default_rng(0)
    for _ in range(10):
        batch = random_batch(rng, TEAM)
        for loss, expected in zip(ours.learn(*batch), theirs.learn(*batch), strict=True):
            assert loss.item() == pytest.approx(expected.item(), abs=1e-5)
    assert_same_weights(plain(ours.model), theirs.model)
    assert_same_weights(plain(ours.target_model), theirs.target_model)


def test_td3(kernels):
    model = DDPGModel(TEAM, (32, 32), twin=True, seed=0)
    settings = {**SETTINGS, "policy_noise": 0.0}  # the two draw their noise differently
    ours, theirs = TD3(model, **settings), parl.algorithms.TD3(as_plain(model), **settings)
    rng = np.random.default_rng(0)
    for _ in range(9):
        batch = random_batch(rng, TEAM)
        ours.learn(*batch)
        theirs.learn(*batch)
    assert_same_weights(as_plain(ours.model), theirs.model)
    assert_same_weights(as_plain(ours.target_model), theirs.target_model)


def test_the_three_layers_are_parls():
    agent = DDPGAgent(DDPG(DDPGModel(TEAM)))
    assert isinstance(agent, parl.Agent)
    assert isinstance(agent.alg, parl.Algorithm)
    assert isinstance(agent.alg.model, parl.Model)
