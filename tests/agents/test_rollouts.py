"""Advantages by hand, and the learner's use of a rollout."""

import numpy as np
import pytest
from probe_envs import Constant, Spot

from oarlock import InputError
from oarlock.agents import A2CAgent, PPOAgent, RolloutLearner, generalised_advantages
from oarlock.algorithms import A2C, PPO
from oarlock.envs import GymnasiumBatch, Observation
from oarlock.kernels.conv import Recording
from oarlock.models import A2CModel, AtariModel
from oarlock.sampling import evaluate
from oarlock.sampling.worker import Worker
from oarlock.schedules import linear


def test_gae_by_hand():
    """Three copies: one goes on, one hits a time limit at the second step, one terminates there."""
    rewards, values = np.tile([[1], [2], [3]], 3), np.tile([[2], [4], [6]], 3)
    next_values = np.array([[4, 4, 4], [6, 10, np.nan], [8, 8, 8]])
    ended = np.array([[0, 0, 0], [0, 1, 1], [0, 0, 0]], bool)
    advantages = generalised_advantages(
        rewards, values, next_values, ended & [0, 0, 1], ended, 0.5, 0.5
    )
    # TD errors: 1; then 1, 3 and -2; then 1. Each step back is worth a quarter.
    assert advantages.T.tolist() == [[1.3125, 1.25, 1], [1.75, 3, 1], [0.5, -2, 1]]


@pytest.mark.parametrize(("terminates", "last_target"), [(False, 1 + 0.5 * 7), (True, 1)])
def test_a_time_limit_bootstraps_from_the_true_last_observation(
    monkeypatch, terminates, last_target
):
    envs = GymnasiumBatch(lambda: Constant(terminates))
    model = A2CModel(1, envs.team.actions[0], hidden=())
    model.critic.weight_0.set_value(np.full((1, 1, 1), 7, "float32"))  # V is 0 at a reset, else 7
    agent, seen = A2CAgent(A2C(model)), {}
    learn = agent.learn
    monkeypatch.setattr(agent, "learn", lambda obs, **rows: seen.update(rows) or learn(obs, **rows))
    RolloutLearner(agent, 6, gamma=0.5, gae_lambda=0).update(Worker(envs, agent, 0).collect(6)[0])
    assert seen["target_values"].tolist() == [3.5, 4.5, 4.5, 4.5, last_target, 3.5]


def test_both_schedules_count_environment_steps(monkeypatch):
    rates = {"learning_rate": linear(1, 0, 100), "entropy_bonus": linear(0.1, 0, 50)}
    agent, seen = A2CAgent(A2C(A2CModel(2, 3)), **rates), {}
    learn = agent.alg.learn
    monkeypatch.setattr(agent.alg, "learn", lambda obs, **kw: seen.update(kw) or learn(obs, **kw))
    obs = np.zeros((25, 2))
    for _ in range(2):  # they are read where the latest rollout began
        actions, values = agent.sample(obs)
        agent.learn(obs, actions, values, values)
    assert (actions.shape, actions.dtype.kind, values.shape) == ((25,), "i", (25,))
    assert (seen["learning_rate"], seen["entropy_coeff"]) == (0.75, -0.05)
    with pytest.raises(InputError, match="it is positive"):
        A2CAgent(agent.alg, entropy_bonus=-0.01)


def test_ppo_learns_from_what_sample_gives_as_from_the_trainers_notes():
    obs, weights = np.random.default_rng(0).normal(size=(16, 2)), []
    for noted in (False, True):
        agent = PPOAgent(PPO(A2CModel(2, 3, seed=0)), learning_rate=0.1, seed=0)
        if noted:
            rows = agent.explore(Observation(obs))[1]
        else:
            rows = dict(zip(("actions", "values"), agent.sample(obs), strict=True))
        agent.learn(obs, advantages=obs[:, 0], target_values=rows.pop("values") + 1, **rows)
        weights.append(agent.get_weights())
    np.testing.assert_equal(*weights)


def test_reusing_the_rollouts_forward_pass_changes_nothing(monkeypatch):
    taken, take = [], Recording.take
    monkeypatch.setattr(Recording, "take", lambda *x: taken.append(take(*x)) or taken[-1])

    def train(reuse):
        envs = GymnasiumBatch(Spot, 3)
        model = AtariModel(2, envs.team.frame_shape, [(8, 4, 2)], hidden=[16], seed=0)
        agent = A2CAgent(A2C(model, optimizer="rmsprop"), seed=0)
        if reuse:
            agent.trunks.record(12)
        worker, learner = Worker(envs, agent, 0), RolloutLearner(agent, 4, centring_steps=12)
        for update in range(6):
            rollout = worker.collect(2)[0]
            evaluate(agent.exploit, GymnasiumBatch(Spot, 5), episodes=5, seed=0)
            rollout += worker.collect(2)[0]
            assert rollout[0].obs.values.dtype == np.uint8
            if update == 3:  # what was recorded is now stale
                agent.set_weights({name: 0.5 * w for name, w in agent.get_weights().items()})
            learner.update(rollout)
        return model

    reusing, repeating = train(True), train(False)
    assert sum(tape is not None for tape in taken) == 4
    assert reusing.trunk.mean_frame.numpy()[:, 0, 0].min() > 0
    for name, weights in repeating.get_weights().items():
        np.testing.assert_allclose(reusing.get_weights()[name], weights, atol=1e-6)
