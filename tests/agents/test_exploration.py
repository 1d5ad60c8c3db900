"""Noise against its known statistics, and the Agent's use of it."""

import numpy as np
import paddle
import pytest

from oarlock.agents import Agent, DDPGAgent, GaussianNoise, OUNoise
from oarlock.algorithms import DDPG, Algorithm
from oarlock.envs import ActionShape, Team
from oarlock.models import DDPGModel
from oarlock.schedules import Piecewise, linear

TEAM = Team(("a", "b"), (1, 1), (ActionShape(2), ActionShape(1)))
CHOOSER = Team(("a",), (1,), (ActionShape.discrete(3),))


def idle_agent(team=TEAM, **options):
    """An agent whose policy gives zeros."""
    model = DDPGModel(team, hidden=())
    model.set_weights({name: 0 * values for name, values in model.get_weights().items()})
    return DDPGAgent(DDPG(model), seed=0, **options)


def test_ou_noise_has_the_variance_and_memory_of_its_equation():
    noise, rng = OUNoise(sigma=0.3, theta=2.0, dt=0.1), np.random.default_rng(0)
    *_, before, last = (noise(rng, (4000, 3)) for _ in range(60))
    assert last.var() == pytest.approx(0.3**2 * 0.1 / (1 - 0.8**2), rel=0.04)
    assert np.corrcoef(before.ravel(), last.ravel())[0, 1] == pytest.approx(0.8, abs=0.015)
    assert np.abs(np.corrcoef(last.T) - np.eye(3)).max() < 0.05
    assert abs(np.corrcoef(last[:-1, 0], last[1:, 0])[0, 1]) < 0.05


def test_ou_noise_restarts_only_in_the_copy_that_ended():
    agent = idle_agent(noise=OUNoise(sigma=0.1, theta=0.5))
    first = agent.sample(np.zeros((3, 2)))
    agent.noise.sigma = 0
    agent.end_episodes(np.array([False, True, False]))
    np.testing.assert_allclose(agent.sample(np.zeros((3, 2))), first * [[0.5], [0], [0.5]])


def test_warm_up_is_uniform_and_then_noise_follows_its_schedule():
    scale = Piecewise([(5000, 1), (10_000, 0.5), (15_000, 0)])
    agent = idle_agent(noise=GaussianNoise(0.2), noise_scale=scale, warmup_steps=5000)
    spreads = [agent.sample(np.zeros((5000, 2))).std() for _ in range(4)]
    assert spreads == pytest.approx([3**-0.5, 0.2, 0.1, 0], rel=0.03)


def test_noise_comes_to_a_whole_agent_with_its_probability():
    noisy = idle_agent(noise_probability=0.3).sample(np.zeros((5000, 2))) != 0
    assert (noisy[:, 0] == noisy[:, 1]).all()
    assert noisy.mean(0) == pytest.approx([0.3] * 3, abs=0.02)
    assert (noisy[:, 0] & noisy[:, 2]).mean() == pytest.approx(0.09, abs=0.015)


def test_noisy_actions_stay_in_range():
    action = idle_agent(noise=GaussianNoise(5)).sample(np.zeros((100, 2)))
    assert (action.min(), action.max(), action.dtype) == (-1, 1, np.float32)


@pytest.mark.parametrize(("warmup_steps", "shares"), [(0, [0, 0.25, 0.75]), (10**6, [0, 0.5, 0.5])])
def test_a_mask_is_obeyed_in_warm_up_exploration_and_prediction(warmup_steps, shares):
    agent = idle_agent(CHOOSER, warmup_steps=warmup_steps)
    agent.alg.model.actor.bias_0.set_value(np.log([[900, 10, 30]], dtype="float32"))
    obs, mask = np.zeros((5000, 1)), np.tile([False, True, True], (5000, 1))
    action = agent.sample(obs, mask)
    assert not action[:, 0].any()
    assert action.mean(0) == pytest.approx(shares, abs=0.02)
    assert agent.predict(obs[0], mask[0]).tolist() == [0, 0, 1]
    assert agent.predict(obs[0]).tolist() == [1, 0, 0]


def test_schedules_by_hand():
    assert [linear(1, 0, 100)(step) for step in (0, 25, 100, 500)] == [1, 0.75, 0, 0]
    bent = Piecewise([(10, 2), (20, 4), (40, 0)])
    assert [bent(step) for step in (0, 10, 15, 20, 35, 41)] == [2, 2, 3, 4, 1, 0]
    with pytest.raises(ValueError, match="steps that increase"):
        Piecewise([(5, 1), (5, 2)])


def test_the_base_agents_best_action_obeys_the_mask():
    class Scores(Algorithm):
        def predict(self, obs):
            return obs

    agent, scores = Agent(Scores(paddle.nn.Linear(1, 1))), np.array([[-5.0, 3, -7], [-5, 3, -7]])
    assert agent.predict(scores, np.array([[1, 0, 1], [0, 0, 1]], bool)).argmax(1).tolist() == [
        0,
        2,
    ]
