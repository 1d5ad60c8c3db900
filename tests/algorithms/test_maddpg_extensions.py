"""Policy ensembles and inferred policies, against values worked by hand."""

import math

import numpy as np
import paddle
import pytest
from compiler_tools import only_compiled
from resuming import COMMON, REPLAY, cut, outcome, train

import oarlock
from oarlock.agents.ensemble import EnsembleAgent
from oarlock.algorithms import MADDPG
from oarlock.algorithms.inferring import InferringMADDPG
from oarlock.config import files
from oarlock.config.checking import check
from oarlock.envs import ActionShape, Observation, Team, make_envs
from oarlock.models import MADDPGModel
from oarlock.models.inferred import InferredPolicies
from oarlock.sampling.worker import Worker
from oarlock.training.trainer import build_learner

TEAM = Team(["fox_0", "fox_1", "hen_0"], [1] * 3, [ActionShape(1)] * 3)
ZEROS = np.zeros((2, 3), np.float32)


def make_linear(network, weights, biases):
    for parameter, values in zip(network.parameters(), (weights, biases), strict=True):
        parameter.set_value(np.broadcast_to(np.float32(values), parameter.shape).copy())


def ensemble():
    """Sub-policy k always acts k / 4, and each critic's value is the sum of the actions."""
    model = MADDPGModel(TEAM, [], ensemble=3, seed=0)
    for index, actor in enumerate([model.actor, *model.sub_policies]):
        make_linear(actor, 0, math.atanh(index / 4))
    make_linear(model.critic, [[0]] * 3 + [[1]] * 3, 0)
    return EnsembleAgent(MADDPG(model, gamma=0.5, critic_lr=0), noise_scale=0, seed=0)


def test_each_side_draws_a_sub_policy_for_each_episode():
    agent, obs = ensemble(), Observation(np.zeros((900, 3), np.float32))
    action, notes = agent.explore(obs)
    drawn = notes["sub_policy"]
    np.testing.assert_allclose(action, drawn[:, [0, 0, 1]] / 4, atol=1e-6)
    assert np.bincount(drawn @ [3, 1]).tolist() == pytest.approx([100] * 9, abs=35)

    ended = np.arange(900) < 450
    agent.end_episodes(ended)
    same = (agent.explore(obs)[1]["sub_policy"] == drawn).all(axis=1)
    assert same[~ended].all() and same[ended].mean() < 0.2
    assert not agent.predict(obs.values).any()  # the first


def test_a_row_trains_and_bootstraps_from_the_sub_policies_that_played_it():
    agent, played = ensemble(), np.array([[2, 1], [0, 1]])
    before = agent.get_weights()
    losses = agent.learn(ZEROS, ZEROS, ZEROS + 1, ZEROS, ZEROS, sub_policy=played)
    targets = [1 + 0.5 * (0.5 + 0.5 + 0.25), 1 + 0.5 * (0 + 0 + 0.25)]
    np.testing.assert_allclose(-losses.td_error.T, [targets] * 3, atol=1e-6)
    moved = [
        (agent.get_weights()[f"{name}.bias_0"] > before[f"{name}.bias_0"]).ravel().tolist()
        for name in ("actor", "sub_policies.0", "sub_policies.1")
    ]
    assert moved == [[True, True, False], [False, False, True], [True, True, False]]


def test_a_target_takes_its_own_actor_and_the_approximations_of_the_others():
    model, inferred = MADDPGModel(TEAM, [], seed=0), InferredPolicies(TEAM, [], seed=0)
    make_linear(model.actor, 0, math.atanh(0.5))
    make_linear(model.critic, [[0]] * 3 + [[1], [10], [100]], 0)
    make_linear(inferred.network, 0, math.atanh(-0.25))
    zeros = paddle.to_tensor(ZEROS)
    losses = InferringMADDPG(model, 0.5, inferred=inferred).learn(*[zeros] * 5)
    next_values = [0.5 - 2.5 - 25, -0.25 + 5 - 25, -0.25 - 2.5 + 50]
    np.testing.assert_allclose(-2 * losses.td_error.numpy(), [next_values] * 2, rtol=1e-5)


def test_inference_descends_the_log_likelihood_and_the_entropy_of_those_present():
    team = Team(["chooser", "turner"], [1, 1], [ActionShape.discrete(2), ActionShape(1)])
    inferred = InferredPolicies(team, [], seed=0)
    # Chances of 1/4 and 3/4; and a normal about 0, whose standard deviation is 1/2.
    make_linear(inferred.network, 0, [[0, 0, math.log(3), 0], [0, math.log(0.5), 0, 0]])
    algorithm = InferringMADDPG(MADDPGModel(team, [], seed=0), tau=0.25, inferred=inferred)
    before = inferred.network.bias_0.numpy()
    action, mask = [[1, 0, 0.5], [0, 1, 0]], [[1, 1, 1], [1, 1, 0]]
    loss = algorithm.infer(*(paddle.to_tensor(x, "float32") for x in (ZEROS[:, :2], action, mask)))

    log_scale = math.log(0.5 * math.sqrt(2 * math.pi))
    likelihood = math.log(1 / 4) + math.log(3 / 4) - 0.5 - log_scale
    entropy = -2 * (math.log(1 / 4) / 4 + 3 * math.log(3 / 4) / 4) + 0.5 + log_scale
    assert loss.item() == pytest.approx(-(likelihood + 0.001 * entropy) / 2, rel=1e-5)
    step = inferred.network.bias_0.numpy() - before
    assert step[0, 0] > 0 > step[0, 2] and step[1, 0] > 0
    followed = algorithm.target_inferred.network.bias_0.numpy() - before
    np.testing.assert_allclose(followed, step / 4, atol=1e-6)


def test_inference_reads_the_latest_rows_of_a_replay_that_has_wrapped(monkeypatch):
    keys = {"algorithm": "maddpg", "env.id": "simple_push", "total_steps": 99, "hidden": [4]}
    keys |= {"infer_policies": True, "warmup_steps": 11, "batch_size": 4, "replay.capacity": 10}
    envs, seen = make_envs("simple_push", 3), []
    learner = build_learner(check(files.merge({"updates_per_step": 1}, keys)), envs.team, ())
    monkeypatch.setattr(learner.agent, "call", lambda *given: seen.append(given) or np.zeros(()))
    monkeypatch.setattr(learner.agent, "learn", lambda **rows: {})
    rollout = Worker(envs, learner.agent, 0).collect(4)[0]
    learner.update(rollout)
    latest = np.vstack([each.action for each in rollout])[:-5:-1]
    np.testing.assert_array_equal([action for _, _, action, _ in seen], [latest])


@pytest.mark.parametrize(
    "more",
    [
        {"algorithm": "maddpg", "env.id": "simple_push", "replay.n_step": 2},
        {"algorithm": "matd3", "env.id": "simple_tag", "critic": "pooled", "env.state": True},
    ],
)
def test_both_together_are_compiled_and_resume_in_mid_episode(more, tmp_path, caplog):
    keys = files.merge(COMMON, REPLAY | more | {"ensemble": 2, "infer_policies": True})
    keys = files.merge(keys, {"total_steps": 120, "eval": {"every": 0, "episodes": 1}})
    with only_compiled():
        run = train(tmp_path / "whole", keys)
    resumed = oarlock.resume(cut(run.path, tmp_path / "cut", 72), progress=False)
    assert outcome(resumed) == outcome(run)
    assert run.metrics[-1]["train/inference_loss"] > 0
    assert not caplog.text
