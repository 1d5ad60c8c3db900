"""What an Agent holds: weights, statistics, modes, and its whole state."""

import numpy as np
import pytest
from plain_models import NormalisedModel, random_batch

from oarlock import InputError
from oarlock.agents import DDPGAgent, MADDPGAgent, Normaliser, OUNoise
from oarlock.algorithms import DDPG, MATD3
from oarlock.envs import ActionShape, Team
from oarlock.models import MADDPGModel
from oarlock.runs import storage
from oarlock.schedules import linear

TEAM = Team(("a", "b"), (3, 2), (ActionShape(2), ActionShape.discrete(3)))
ONE = Team(("a",), (3,), (ActionShape(1),))


def team_agent(seed, **options):
    algorithm = MATD3(MADDPGModel(TEAM, (8,), twin=True, seed=seed), seed=seed)
    return MADDPGAgent(algorithm, noise=OUNoise(), normaliser=Normaliser(5), seed=seed, **options)


def batch(seed, team=TEAM):
    return [tensor.numpy() for tensor in random_batch(np.random.default_rng(seed), team)]


def test_the_normaliser_matches_numpy_far_from_zero_and_skips_absent_agents():
    rng, normaliser = np.random.default_rng(0), Normaliser(3)
    rows = (rng.normal(size=(90, 3)) * [1, 50, 0] + [1e4, 0, 7]).astype("float32")
    present = rng.random(rows.shape) < 0.7
    for part in np.split(np.arange(90), [1, 40]):
        normaliser.update(rows[part], present[part])
    seen = np.ma.array(rows, float, mask=~present)
    np.testing.assert_allclose(normaliser.mean, seen.mean(0))
    np.testing.assert_allclose(normaliser.variance, seen.var(0), atol=1e-7)
    expected = [[2, -10, 0]]
    probe = seen.mean(0) + seen.std(0) * [[2, -99, 0]]
    np.testing.assert_allclose(normaliser(probe), expected, atol=1e-3)


@pytest.mark.parametrize("through_a_file", [False, True])
def test_weights_carry_the_normaliser(tmp_path, through_a_file):
    trained, fresh, obs = team_agent(0), team_agent(1), batch(1)[0]
    trained.learn(obs * 9 + 4, *batch(0)[1:])
    if through_a_file:
        trained.save(tmp_path / "weights")
        fresh.restore(tmp_path / "weights")
        target = fresh.alg.target_model.get_weights()
        np.testing.assert_array_equal(
            target["actor.weight_0"], trained.get_weights()["actor.weight_0"]
        )
    else:
        fresh.set_weights(trained.get_weights())
    np.testing.assert_array_equal(fresh.predict(obs), trained.predict(obs))
    with pytest.raises(InputError, match="lack obs_normaliser"):
        fresh.set_weights(trained.alg.get_weights())


def test_an_agent_goes_on_from_a_checkpoint_bit_for_bit(kernels, tmp_path):
    def work(agent, seeds):
        return [
            (agent.learn(*batch(seed)), agent.sample(batch(seed)[0]).tolist()) for seed in seeds
        ]

    first, second = team_agent(0), team_agent(1)
    work(first, range(3))
    storage.write_state(tmp_path, first.state_dict())
    second.load_state_dict(storage.read_state(tmp_path))
    assert work(second, range(3, 7)) == work(first, range(3, 7))


def test_an_attribute_that_cannot_be_saved_raises():
    agent = team_agent(0)
    agent.alg.cache = {"seen": set()}
    with pytest.raises(TypeError, match=r"MATD3\.cache\.seen is a set"):
        agent.state_dict()


def test_learning_rates_follow_the_count_of_steps():
    agent = team_agent(0, actor_lr=linear(0.1, 0, 100), critic_lr=0.5)
    for rows in (75, 10):  # a rate is read where the latest rollout began
        agent.sample(np.zeros((rows, 5)))
        agent.learn(*batch(0))
    rates = agent.alg.actor_optimizer.learning_rate, agent.alg.critic_optimizer.learning_rate
    assert rates == pytest.approx((0.025, 0.5))


def test_dropout_and_batch_norm_learn_but_do_not_act(kernels):
    agent = DDPGAgent(DDPG(NormalisedModel(3, 1), tau=0.5))
    obs, *rest = batch(0, ONE)
    agent.learn(obs + 10, *rest)
    mean = agent.get_weights()["actor.0._mean"]
    np.testing.assert_allclose(mean, 0.1 * (obs + 10).mean(0), rtol=1e-5)
    np.testing.assert_allclose(agent.alg.target_model.get_weights()["actor.0._mean"], mean / 2)

    together = agent.predict(obs)
    np.testing.assert_allclose([agent.predict(row) for row in obs], together, atol=1e-6)
    agent.sample(obs)
    np.testing.assert_array_equal(agent.get_weights()["actor.0._mean"], mean)
    assert all(layer.training for layer in agent.alg.model.sublayers())


def test_acting_builds_no_graph():
    agent = team_agent(0)
    obs = agent.obs_tensor(batch(0)[0])
    with agent.acting():
        assert agent.alg.predict(obs).stop_gradient
    assert not agent.alg.predict(obs).stop_gradient
