"""Each built-in update, compiled, against the same one on stock Paddle's operators and autograd."""

from unittest import mock

import numpy as np
import pytest
from compiler_tools import warnings_heard
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_models import NormalisedModel, PlainModel

from oarlock.agents import DDPGAgent, OffPolicyAgent
from oarlock.algorithms import DDPG, MADDPG, MATD3, SAC, TD3
from oarlock.backend import device
from oarlock.compiler import method
from oarlock.envs import ActionShape, Team
from oarlock.models import DDPGModel, MADDPGModel, SACModel

ACTIONS = [
    ActionShape(2),
    ActionShape.discrete(3),
    ActionShape.discrete(2, 4),
    ActionShape(4, (3,)),
]
ROWS = 9


def team_of(actions):
    return Team([f"a{i}" for i in range(len(actions))], [3] * len(actions), actions)


def build(kind, team, **options):
    if kind is SAC:
        options = {**options, "target_entropy": 0.3}
        options.pop("logit_penalty", None)
        return OffPolicyAgent(SAC(SACModel(team, [8, 8], seed=0), seed=1, **options))
    model = MADDPGModel if kind.central_critics else DDPGModel
    return DDPGAgent(kind(model(team, [8, 8], twin=kind.twin_critics, seed=0), seed=1, **options))


def batch(team, seed, optional=()):
    rng = np.random.default_rng(seed)
    obs, action, each = ((ROWS, n) for n in (team.obs_size, team.action_size, len(team)))
    extras = {
        "weight": rng.random((ROWS, 1)),
        "horizon": rng.integers(1, 4, (ROWS, 1)),
        "alive": rng.random(each) < 0.8,
        "mask": rng.random(action) < 0.8,
        "next_mask": rng.random(action) < 0.8,
    }
    return {
        "obs": rng.normal(size=obs),
        "action": rng.uniform(-1, 1, action),
        "reward": 2 * rng.normal(size=each),
        "next_obs": rng.normal(size=obs),
        "terminal": rng.random(each) < 0.2,
        **{name: extras[name] for name in optional},
    }


def trained(agent, team, kernels, optional=()):
    results = []
    with device.configured("cpu", 1, kernels, compile=True), warnings_heard() as heard:
        for seed in range(4):
            losses = agent.learn(**batch(team, seed, optional))
            results += [losses.critic_loss, losses.actor_loss or 0, losses.td_error]
        results.append(agent.predict(batch(team, 9)["obs"]))
    assert not heard
    algorithm = agent.alg
    # Adam's first moments hold the gradients' sizes, which its steps alone would hide.
    tensors = [algorithm.actor_optimizer.moments, algorithm.critic_optimizer.moments]
    return results + [x.numpy() for x in (*tensors, *algorithm.target_model.parameters())]


def assert_same(ours, paddles):
    for a, b in zip(ours, paddles, strict=True):
        np.testing.assert_allclose(a, b, rtol=2e-3, atol=2e-5)


@settings(max_examples=20)
@given(
    st.sampled_from([DDPG, MADDPG, TD3, MATD3, SAC]),
    st.lists(st.sampled_from(ACTIONS), min_size=1, max_size=3).map(team_of),
    st.sets(st.sampled_from(["weight", "horizon", "alive", "mask", "next_mask"])).map(sorted),
    st.fixed_dictionaries(
        {
            "huber": st.booleans(),
            "reward_scale": st.sampled_from([1, 0.3]),
            "max_grad_norm": st.sampled_from([None, 0.1]),
            "logit_penalty": st.sampled_from([0, 0.1]),
            "tau": st.sampled_from([0.1, 1]),
        }
    ),
)
def test_compiled_updates_match_paddles(kind, team, optional, options):
    assert_same(
        *(trained(build(kind, team, **options), team, k, optional) for k in ("tuned", "stock"))
    )


@pytest.mark.filterwarnings("ignore:When training")
def test_compile_true_covers_a_model_with_batch_norm_dropout_and_buffers():
    def run(kernels):
        with device.seeded(0):
            return trained(DDPGAgent(DDPG(NormalisedModel(3, 2))), team_of(ACTIONS[:1]), kernels)

    assert_same(run("tuned"), run("stock"))


@pytest.mark.parametrize(
    ("mode", "is_ours", "runs_python"),
    [("auto", True, False), ("auto", False, True), (True, False, False), (False, True, True)],
)
def test_the_key_decides_what_is_compiled(mode, is_ours, runs_python):
    team = team_of(ACTIONS[:1])
    agent = build(DDPG, team) if is_ours else DDPGAgent(DDPG(PlainModel(3, 2)))
    with device.configured("cpu", 1, "tuned", compile=mode):
        agent.learn(**batch(team, 0))
        with mock.patch.object(method, "_on_arrays", wraps=method._on_arrays) as as_written:
            agent.learn(**batch(team, 1))
    assert as_written.called == runs_python
