"""V-trace against sums by hand and PARL's, and IMPALA against PARL's and against A2C."""

import copy
from contextlib import closing
from unittest import mock

import oarlock  # noqa: F401

# isort: split
import numpy as np
import paddle
import parl
import pytest
from compiler_tools import warnings_heard
from parl.algorithms.paddle.impala.vtrace import from_importance_weights
from resuming import TESTS

from oarlock.algorithms import IMPALA, generalised_advantages, vtrace
from oarlock.backend import device
from oarlock.config import files
from oarlock.config.building_envs import build_envs
from oarlock.config.checking import check
from oarlock.sampling.worker import Worker
from oarlock.training.trainer import build_learner

ERRAND = {"id": f"{TESTS / 'capabilities' / 'errand_env.py'}:Errand", "copies": 3}


@pytest.mark.parametrize("kind", [np.asarray, paddle.to_tensor], ids=["arrays", "tensors"])
@pytest.mark.parametrize(
    ("terminated", "ended", "options", "targets", "advantages"),
    [
        # The deltas are 1, 3 and 5, and the ratios 1/2, 2 and 1/4.
        (0, 0, {}, [2.40625, 5.625, 5.25], [1.40625, 3.625, 1.25]),
        (0, 1, {}, [2.25, 5, 5.25], [1.25, 3, 1.25]),
        (1, 1, {}, [1.75, 3, 5.25], [0.75, 1, 1.25]),
        (0, 0, {"clip_rho": 1.5}, [2.78125, 7.125, 5.25], [1.78125, 3.625, 1.25]),
        (0, 0, {"clip_pg_rho": 4}, [2.40625, 5.625, 5.25], [1.40625, 7.25, 1.25]),
        (0, 0, {"trace_lambda": 0}, [1.5, 5, 5.25], [0.5, 3, 1.25]),
    ],
)
def test_vtrace_by_hand(kind, terminated, ended, options, targets, advantages):
    given = [1, 3, 6], [1, 2, 4], [2, 4, 6], [0, terminated, 0], [0, ended, 0], [0.5, 2, 0.25]
    results = vtrace(*(kind(np.float32(x)[:, None]) for x in given), 0.5, **options)
    assert [np.array(x).ravel().tolist() for x in results] == [targets, advantages]


@pytest.mark.parametrize("seed", range(4))
def test_vtrace_is_parls_and_on_policy_it_is_gae(seed):
    rng = np.random.default_rng(seed)
    steps = 1 + 3 * seed
    rewards, log_ratios, values = rng.normal(size=(3, steps + 1, 5)).astype(np.float32)
    done, ended = rng.random((2, steps, 5)) < 0.2
    given, (rho, pg_rho) = (rewards[:-1], values[:-1], values[1:], done), 1 + rng.random(2)
    ours = vtrace(*given, done, np.exp(log_ratios[:-1]), 0.9, clip_rho=rho, clip_pg_rho=pg_rho)
    arrays = 0 * log_ratios[:-1], log_ratios[:-1], 0.9 * ~done, *given[:2], values[-1]
    theirs = from_importance_weights(*(paddle.to_tensor(x, "float32") for x in arrays), rho, pg_rho)
    np.testing.assert_allclose(ours, [x.numpy() for x in theirs], atol=1e-5)

    gae = generalised_advantages(*given, ended, 0.9, 0.7)
    ours = vtrace(*given, ended, np.ones_like(gae), 0.9, 0.7)
    np.testing.assert_allclose(ours, [gae + values[:-1], gae], atol=1e-5)


class Plain(parl.Model):
    def __init__(self):
        super().__init__()
        self.actor, self.critic = paddle.nn.Linear(4, 3), paddle.nn.Linear(4, 1)

    def policy(self, obs):
        return self.actor(obs)

    def value(self, obs):
        return self.critic(obs).reshape([-1])

    def policy_and_value(self, obs):
        return self.policy(obs), self.value(obs)


def test_impala_makes_the_updates_of_parls():
    """PARL's rows are one copy's after another's, and its last step only gives a value."""
    rng, model = np.random.default_rng(0), Plain()
    ours = IMPALA(model, 0.5, gamma=0.9, clip_rho=1.2, clip_pg_rho=1.4)
    theirs = parl.algorithms.IMPALA(copy.deepcopy(model), 6, 0.9, 0.5, 1.2, 1.4)
    for _ in range(5):
        obs, logits, rewards = (rng.normal(size=(6, 2, *n)).astype("f") for n in ([4], [3], []))
        actions, done = rng.integers(3, size=(6, 2)), rng.random((6, 2)) < 0.2
        log_probs = logits - np.log(np.exp(logits).sum(2, keepdims=True))
        taken = np.take_along_axis(log_probs, actions[..., None], 2)
        finals = model.value(device.tensor(obs[1:].reshape(10, 4))).numpy()
        rows = [x[:5].reshape(10, -1) for x in (obs, actions, taken, done, done)]
        given = map(device.tensor, (*rows[:3], rewards[:5], *rows[3:], finals))
        losses = ours.learn(*given, 0.01, -0.02)
        rows = (
            x.swapaxes(0, 1).reshape(12, *x.shape[2:])
            for x in (obs, actions, logits, rewards, done)
        )
        parts = theirs.learn(*map(paddle.to_tensor, rows), 0.01, -0.02)[0]
        expected = parts.total_loss, parts.pi_loss, parts.vf_loss, parts.entropy
        assert [x.item() for x in losses[:4]] == pytest.approx([x.item() for x in expected], 1e-4)
    for name, weights in theirs.get_weights().items():
        np.testing.assert_allclose(ours.get_weights()[name], weights, atol=1e-5)


def trained(keys, lag=0, **settings):
    """The metrics of three updates, each on the rollout of ``lag`` updates before."""
    common = {"total_steps": 999, "hidden": [8], "rollout_steps": 5, "learning_rate": 0.01}
    config = check(files.merge(common, keys))
    with (
        closing(build_envs(config, 3, ())) as envs,
        device.configured("cpu", 1, **{"kernels": "tuned", "compile": "auto", **settings}),
    ):
        learner = build_learner(config, envs.team, ())
        worker = Worker(envs, learner.agent, seed=0)
        rollouts, metrics = [worker.collect(5)[0] for _ in range(lag)], []
        for _ in range(3):
            rollouts.append(worker.collect(5)[0])
            metrics += learner.update(rollouts.pop(0))
    return metrics


@pytest.mark.parametrize(
    "keys",
    [
        {"env": {"id": "Pendulum-v1", "time_limit": 4}, "normalise_advantages": True},
        {"env": {"id": "CartPole-v1"}, "recurrent": 4, "normalise_advantages": False},
    ],
    ids=["time limits", "memory"],
)
def test_on_its_own_rollouts_impala_is_a2c(keys):
    # IMPALA works its values out again, under statistics that have moved since it played.
    keys = keys | {"normalise_values": False, "normalise_obs": False}
    ours, expected = (trained(keys | {"algorithm": name}) for name in ("impala", "a2c"))
    for metrics, same in zip(ours, expected, strict=True):
        assert metrics == pytest.approx(same | {"kl": 0}, rel=1e-3, abs=1e-5)


def test_a_team_with_memory_learns_from_stale_rollouts_compiled_as_in_stock_paddle():
    keys = {"algorithm": "impala", "env": ERRAND, "env.kwargs.team": True, "recurrent": 4}
    keys |= {"sequence_steps": 3, "convolutions": [[2, 4, 2]]}
    keys |= {"normalise_advantages": True, "normalise_values": True}
    with warnings_heard() as heard:
        ours, stock = trained(keys, 2, compile=True), trained(keys, 2, kernels="stock")
    assert not [text for text in heard if "not compiled" in str(text)]
    assert ours[0]["kl"] < 1e-6 < 1e-4 < ours[2]["kl"]
    for metrics, same in zip(ours, stock, strict=True):
        assert metrics == pytest.approx(same, rel=2e-3, abs=1e-4)


def test_standardised_values_get_the_standardised_targets_of_the_true_ones():
    config = check({"algorithm": "impala", "env": {"id": "CartPole-v1"}, "total_steps": 99})
    with closing(build_envs(config, 3, ())) as envs:
        learner = build_learner(config, envs.team, ())
        rollout = Worker(envs, learner.agent, seed=0).collect(40)[0]
    learner.agent.learn = mock.Mock(return_value={})
    learner.update(rollout)
    given, (count, total, squares) = learner.agent.learn.call_args.kwargs, learner.return_sums
    mean, deviation = total / count, np.sqrt(squares / count - (total / count) ** 2)
    done, later = given["terminated"].reshape(40, 3), given["final_values"].reshape(40, 3)
    assert done.any()
    true = 1 - learner.centre * np.where(done, 100, 1) + 0.99 * ~done * (later * deviation + mean)
    standardised = given["rewards"].reshape(40, 3) + 0.99 * ~done * later
    np.testing.assert_allclose(standardised, (true - mean) / deviation, atol=1e-4)
