"""PQN, HAPPO and QPLEX against values worked out by hand."""

from itertools import product

import numpy as np
import paddle
import pytest

from oarlock.agents import Rollout
from oarlock.algorithms import Batch
from oarlock.algorithms.happo import HAPPO, HAPPOModel
from oarlock.algorithms.pqn import PQN
from oarlock.algorithms.qplex import QPLEX, DuplexMixer
from oarlock.backend import device
from oarlock.config.checking import check
from oarlock.envs import ActionShape, Observation, Step, Team
from oarlock.models import DQNModel, Network
from oarlock.sampling import Experience, mask_absent
from oarlock.training.trainer import build_learner

TEAM = Team(("a", "b"), (1, 1), (ActionShape.discrete(2),) * 2)


def q_table(model=None):
    """Agent a values its choices at 1 and 3, and b at 5 and 2, plus the observation."""
    model = model or DQNModel(TEAM, [], seed=0)
    model.actor.weight_0.set_value(np.ones((2, 1, 2), "float32"))
    model.actor.bias_0.set_value(np.float32([[1, 3], [5, 2]]))
    return model


def test_layer_norm_is_paddles_for_each_agent():
    network = Network.for_each_agent(TEAM, [4], [2, 2], norm="layer", activation="tanh", seed=0)
    network.norms[0].gain.set_value(paddle.randn([2, 4]))
    obs, (last,), (norm,) = paddle.randn([5, 2]), network.later_layers, network.norms
    for agent in range(2):
        x = obs[:, agent : agent + 1] @ network.weight_0[agent] + network.bias_0[agent]
        x = paddle.nn.functional.layer_norm(x, 4, norm.gain[agent], norm.bias[agent]).tanh()
        expected = x @ last.weight_0[agent] + last.bias_0[agent]
        np.testing.assert_allclose(network(obs)[:, 2 * agent : 2 * agent + 2], expected, atol=1e-5)


def test_pqns_loss_is_of_the_teams_sum():
    action, targets = [[1, 0, 0, 1], [0, 1, 1, 0]], [[4, 4], [5, 5]]
    batch = Batch(*map(device.tensor, ([[0, 0]] * 2, action)), target_values=device.tensor(targets))
    metrics = PQN(q_table(), 0.0).update(batch)  # the team's values are 3 and 8
    assert (metrics["loss"].item(), metrics["value"].item()) == (0.5 * (1 + 9) / 2, 5.5)


def test_pqns_targets_are_q_lambda():
    config = check({"algorithm": "pqn", "env": {"id": "x"}, "total_steps": 9, "td_lambda": 0.25})
    reward, next_values = np.float32([[1, 2, 3], [10, 20, 40]])[..., None, None]
    no = np.zeros(reward.shape, bool)
    targets = config.targets(Rollout(reward, reward, next_values, no, no, ~no, 0.5))
    last = 3 + 0.5 * 40
    second = 2 + 0.5 * (0.25 * last + 0.75 * 20)
    first = 1 + 0.5 * (0.25 * second + 0.75 * 10)
    assert targets["target_values"].ravel().tolist() == [first, second, last]


def test_a_pqn_team_goes_on_from_the_allowed_actions_of_those_who_have_not_terminated():
    keys = {"hidden": [], "normalise_obs": False, "gamma": 0.5, "td_lambda": 0, "minibatches": 1}
    keys["normalise_values"] = False
    config = check({"algorithm": "pqn", "env": {"id": "x"}, "total_steps": 9, **keys})
    learner, given = build_learner(config, TEAM, ()), {}
    q_table(learner.agent.alg.model)
    learner.passes, learner.agent.learn = None, lambda obs, **rows: given.update(rows) or {}
    # In the three copies: a time limit with a mask; b terminates; both terminate.
    obs, mask = np.zeros((3, 2), np.float32), np.array([[1, 0, 1, 1], [1] * 4, [1] * 4], bool)
    terminated = np.array([[0, 0], [0, 1], [1, 1]], bool)
    final = mask_absent(TEAM, Observation(obs + 10 * ~terminated, ~terminated, mask))
    step = Step(final, np.ones((3, 2), np.float32), terminated, np.array([1, 0, 1], bool), final)
    learner.update([Experience(Observation(obs), np.float32([[1, 0, 1, 0]] * 3), step, {})])
    assert given["target_values"][:, 0].tolist() == [1 + 0.5 * (11 + 15), 1 + 0.5 * 13, 1]


def qplex(mixer):
    model = q_table()
    model.add_mixer(mixer)
    return QPLEX(model), model


def team_values(algorithm, model, actions):
    obs = paddle.zeros([len(actions), 2])
    return algorithm.action_values(model, model(obs), device.tensor(actions), obs, None)


class Fixed(paddle.nn.Layer):
    def forward(self, obs, action):
        return tuple(map(device.tensor, ([[2, 1]], [[0.5, -1]], [[3, 0.5]], [[0.25]])))


def test_qplexs_team_value_by_hand():
    actions = [[0, 1, 1, 0], [1, 0, 1, 0], [1, 0, 0, 1], [1, 0, 0, 0]]  # in the last, b is absent
    best = (2 * 3 + 0.5) + (5 - 1)
    expected = [best, best - 3 * 2 * 2 - 0.25, best - 12 - 0.5 * 3 - 0.25, 6.5 - 12 - 0.25]
    assert team_values(*qplex(Fixed()), actions).ravel().tolist() == expected


def test_qplexs_lambda_does_not_scale_the_agents_gradients():
    algorithm, model = qplex(Fixed())
    team_values(algorithm, model, [[1, 0, 0, 1]]).backward()
    assert model.actor.bias_0.grad.tolist() == [[2, 0], [0, 1]]


@pytest.mark.parametrize("seed", range(5))
def test_whatever_its_weights_qplexs_best_joint_action_is_each_agents_best(seed):
    actions = [[*np.eye(2)[a], *np.eye(2)[b]] for a, b in product(range(2), repeat=2)]
    algorithm, model = qplex(DuplexMixer(TEAM, seed=seed))
    assert team_values(algorithm, model, actions).argmax().item() == 2


def happo_step(seed):
    """Both agents choose 0 with the chance 1/2, and had the advantages 2 and -1."""
    model = HAPPOModel(TEAM, [], seed=0)
    model.set_weights({name: 0 * values for name, values in model.get_weights().items()})
    algorithm, zeros = HAPPO(model, max_grad_norm=None, seed=seed), paddle.zeros([1, 2])
    batch = Batch(
        *(zeros, zeros),
        advantages=device.tensor([[2, -1]]),
        target_values=device.tensor([[1, 3]]),
        log_probs=device.tensor(np.log([[0.5, 0.5]])),
        learning_rate=0.1,
        entropy_bonus=0.0,
    )
    return algorithm, algorithm.update(batch)


@pytest.mark.parametrize("seed", [0, 3])
def test_in_happo_the_second_agent_is_weighed_by_the_firsts_new_ratio(seed):
    algorithm, metrics = happo_step(seed)
    # Adam's first step moves each logit by the rate, so the chance becomes sigmoid(+-0.2).
    ratios = 2 / (1 + np.exp([-0.2, 0.2]))
    a_first = np.random.default_rng(seed).permutation(2)[0] == 0
    assert a_first == (seed == 0)
    expected = -(2 - ratios[0]) if a_first else -(-1 + 2 * ratios[1])
    assert metrics["policy_loss"].item() == pytest.approx(expected, rel=1e-5)
    assert metrics["value_loss"].item() == pytest.approx(0.5 * (1 + 9))
    assert metrics["entropy"].item() == pytest.approx(2 * np.log(2))
    assert [turn.optimizer.steps for turn in algorithm.turns] == [1, 1]
