"""A replayed update against the same one on Paddle's operators and autograd."""

import copy

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oarlock import device
from oarlock.agents import DDPGAgent
from oarlock.algorithms import DDPG, MADDPG, MATD3, TD3
from oarlock.envs import ActionShape, Team
from oarlock.kernels.traced import Program, Traced
from oarlock.models import DDPGModel, MADDPGModel

ACTIONS = [ActionShape(2), ActionShape.discrete(3), ActionShape.discrete(2, 4)]
ROWS = 9


def build(kind=DDPG, actions=ACTIONS[:1], **options):
    team = Team([f"a{i}" for i in range(len(actions))], [3] * len(actions), actions)
    model = MADDPGModel if kind.central_critics else DDPGModel
    return DDPGAgent(kind(model(team, [8, 8], twin=kind.twin_critics, seed=0), seed=1, **options))


def batch(agent, seed, optional=()):
    team, rng = agent.alg.model.team, np.random.default_rng(seed)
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


def trained(agent, kernels, optional=(), between=lambda agent: None):
    results = []
    with device.configured("cpu", 1, kernels):
        for seed in range(4):
            losses = agent.learn(**batch(agent, seed, optional))
            results += [losses.critic_loss, losses.actor_loss or 0, losses.td_error]
            if seed == 1:
                between(agent)
        results.append(agent.predict(batch(agent, 9)["obs"]))
    algorithm = agent.alg
    # Adam's first moments hold the gradients' sizes, which its steps alone would hide.
    tensors = [algorithm.actor_optimizer.moments, algorithm.critic_optimizer.moments]
    return results + [x.numpy() for x in (*tensors, *algorithm.target_model.parameters())]


def assert_same(ours, paddles):
    for a, b in zip(ours, paddles, strict=True):
        np.testing.assert_allclose(a, b, rtol=2e-3, atol=2e-5)


@settings(max_examples=40)
@given(
    st.sampled_from([DDPG, MADDPG, TD3, MATD3]),
    st.lists(st.sampled_from(ACTIONS), min_size=1, max_size=3),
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
def test_replayed_updates_match_paddles(kind, actions, optional, options):
    ours, paddles = build(kind, actions, **options), build(kind, actions, **options)
    assert_same(trained(ours, "tuned", optional), trained(paddles, "stock", optional))
    assert any(ours._capture._recordings.values())


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x.minimum(y) * 2.0**x - (3 - y),
        lambda x, y: (x.exp() / (y * y + 1).sum(axis=0)).tanh(),
        lambda x, y: x.clip(-0.5, 0.5).reshape([3, 4]).matmul(paddle.ones([4, 2])) * y.sum(),
    ],
)
def test_each_operators_derivative_is_paddles(function):
    tensors = [paddle.randn([4, 3]) for _ in range(2)]
    program, pulled = Program(), {}
    traced = [Traced(program, tensor.numpy()) for tensor in tensors]
    for tensor, leaf in zip(tensors, traced, strict=True):
        tensor.stop_gradient = False
        leaf.depends([id(tensor)], lambda grad, _, leaf=leaf: pulled.update({leaf: grad}) or ())
    function(*traced).sum().gradients(tensors)
    for step in program.steps:
        step()
    expected = paddle.grad(function(*tensors).sum(), tensors)
    assert_same([pulled[leaf].array for leaf in traced], [grad.numpy() for grad in expected])


def move_weights(agent):
    for parameter in agent.alg.model.parameters():
        (2 * parameter.detach())._share_buffer_to(parameter)


@pytest.mark.parametrize(
    "change",
    [
        lambda agent: setattr(agent.alg, "gamma", 0.1),
        lambda agent: setattr(agent.alg.critic_optimizer, "learning_rate", 0.05),
        lambda agent: setattr(agent.alg.model.actor.weight_0, "stop_gradient", True),
        lambda agent: agent.set_weights({k: 2 * v for k, v in agent.get_weights().items()}),
        lambda agent: agent.alg.model.critic.register_forward_post_hook(lambda _, x, q: 2 * q),
        move_weights,
    ],
)
def test_a_change_after_recording_takes_effect(change):
    assert_same(*(trained(build(), kernels, between=change) for kernels in ("tuned", "stock")))


def test_a_subclass_runs_its_python_on_every_update():
    class Counting(DDPG):
        calls = 0

        def _critic_loss(self, batch, td_error):
            Counting.calls += 1
            return super()._critic_loss(batch, td_error)

    trained(build(Counting), "tuned")
    assert Counting.calls == 4


def test_a_copy_learns_on_its_own_weights():
    agent = build()
    agent.learn(**batch(agent, 0))
    before, twin = agent.get_weights(), copy.deepcopy(agent)
    twin.learn(**batch(agent, 1))
    np.testing.assert_equal(agent.get_weights(), before)
    agent.learn(**batch(agent, 1))
    np.testing.assert_equal(agent.get_weights(), twin.get_weights())
