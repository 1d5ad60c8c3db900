"""The team's parts against plain Paddle layers, and MAPPO against one PPO for each agent."""

import numpy as np
import paddle
import pytest
from plain_models import unstack
from scipy import special, stats

from oarlock import InputError
from oarlock.agents import PPOAgent, RolloutLearner
from oarlock.algorithms import IPPO, MAPPO, lambda_returns
from oarlock.backend import device
from oarlock.envs import ActionShape, Observation, Step, Team
from oarlock.envs.team import Image
from oarlock.models import ActionHead, ConvNet, DDPGModel, Distribution, MAPPOModel
from oarlock.models.gru import StackedGRU
from oarlock.sampling import Experience, mask_absent

ACTIONS = (ActionShape.discrete(3), ActionShape(2), ActionShape(5, (2, 2)))
TEAM = Team(("a", "b", "c"), (2, 3, 4), ACTIONS)


def test_a_mixed_teams_distribution_is_scipys():
    rng = np.random.default_rng(0)
    output, log_std = rng.normal(size=(1, 10)), 0.3 * rng.normal(size=(1, 10))
    policy = Distribution(ActionHead(ACTIONS), *map(device.tensor, (output, log_std)))
    logs = [special.log_softmax(output[0, a:b]) for a, b in ((0, 3), (6, 8), (8, 10))]
    normal = stats.norm(output[0, 3:6], np.exp(log_std[0, 3:6]))
    densities, spreads = normal.logpdf([0.5, -1, 2]), normal.entropy()
    entropies = [stats.entropy(np.exp(each)) for each in logs]
    found = policy.log_prob(device.tensor([[2, 0.5, -1, 2, 1, 0]])).numpy()[0]
    expected = [logs[0][2], densities[:2].sum(), densities[2] + logs[1][1] + logs[2][0]]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    expected = [entropies[0], spreads[:2].sum(), spreads[2] + sum(entropies[1:])]
    np.testing.assert_allclose(policy.entropy().numpy()[0], expected, atol=1e-5)


@pytest.mark.parametrize("sets", [(0, 0), (0, 1), (1, 0, 1)])
def test_the_stacked_gru_is_paddles_cell_for_each_agent(sets):
    steps, rows, width, agents = 4, 3, 5, len(sets)
    gru = StackedGRU(width, sets, np.random.default_rng(0))
    gru.bias.set_value(paddle.randn(gru.bias.shape))
    gates, memory = (
        paddle.randn([steps, rows, agents, 3 * width]),
        paddle.randn([rows, agents, width]),
    )
    keep = (paddle.rand([steps, rows, agents]) > 0.3).astype("float32")
    outputs, last = gru(gates.reshape([steps * rows, -1]), memory.flatten(1), keep.flatten(0, 1))
    for agent, index in enumerate(sets):
        cell, state = paddle.nn.GRUCell(3 * width, width), memory[:, agent]
        bias = np.concatenate([np.zeros(2 * width, "float32"), gru.bias.numpy()[index]])
        values = (
            np.eye(3 * width, dtype="float32"),
            gru.weight.numpy()[index].T.copy(),
            0 * bias,
            bias,
        )
        for parameter, value in zip(cell.parameters(), values, strict=True):
            parameter.set_value(value)
        for step in range(steps):
            state, _ = cell(gates[step, :, agent], state * keep[step, :, agent, None])
            ours = outputs.reshape([steps, rows, agents, width])[step, :, agent]
            np.testing.assert_allclose(ours.numpy(), state.numpy(), atol=1e-5)
        np.testing.assert_allclose(last.reshape([rows, agents, -1])[:, agent], state, atol=1e-5)


def test_each_agents_image_goes_through_its_own_convolutions(kernels):
    images = (Image(0, 2, (12, 10, 3)), Image(1, 0, (12, 10, 3)))
    team = Team(("a", "b"), (363, 360), (ActionShape(1),) * 2, images=images)
    actor = DDPGModel(team, [8], convolutions="auto", seed=0).actor
    obs = device.tensor(np.random.default_rng(0).integers(256, size=(4, 723)))
    for agent, (rest, frames) in enumerate([([0, 1, 362], obs[:, 2:362]), ([], obs[:, 363:])]):
        trunk = ConvNet((12, 10, 3), features=8)
        for plain, stacked in zip(trunk.parameters(), actor.encoder.parameters(), strict=True):
            plain.set_value(stacked.numpy()[agent])
        x = device.tensor(np.hstack([obs.numpy()[:, rest], trunk(frames.contiguous()).numpy()]))
        layers = type(
            "Body", (), {"layout": actor.layout, "parameters": lambda: actor.parameters()[:4]}
        )
        np.testing.assert_allclose(actor(obs)[:, agent], unstack(layers, agent)(x)[:, 0], atol=1e-5)


def played(agent, team, steps=6, copies=4, absent=None, change=lambda rewards: rewards):
    """A rollout of made-up steps. Copy 0 meets a time limit at step 2; copy 1 ends at 3."""
    rng, rollout, state = np.random.default_rng(0), [], agent.initial_state(copies)

    def observe(step):
        alive = None if absent is None else absent(step)
        values = rng.normal(size=(copies, team.obs_size)).astype(np.float32)
        values = values if alive is None else values * alive.repeat(team.obs_sizes, 1)
        return mask_absent(team, Observation(values, alive))

    obs = observe(0)
    for step in range(steps):
        action, notes, state = agent.act(obs, state, explore=True)
        ended = np.isin(np.arange(copies), {2: [0], 3: [1]}.get(step, []))
        terminated = np.repeat((ended & (step == 3))[:, None], len(team), 1)
        reward, after = (
            change(rng.normal(size=(copies, len(team))).astype(np.float32)),
            observe(step + 1),
        )
        rollout.append(
            Experience(obs, action, Step(after, reward, terminated, ended, after), notes)
        )
        obs = after
        if state is not None:
            state[ended] = 0
    return rollout


def learned(kernels="tuned", recurrent=0, kind=MAPPO, rollouts=2, **options):
    model = MAPPOModel(TEAM, [8], central=kind is MAPPO, recurrent=recurrent, seed=0)
    agent = PPOAgent(kind(model, max_grad_norm=0.05), epochs=2, minibatches=2, seed=0)
    learner = RolloutLearner(
        agent, 6, normalise_advantages=True, normalise_values=True, sequence_steps=4
    )
    with device.configured("cpu", 1, kernels):
        for _ in range(rollouts):
            learner.update(played(agent, TEAM, **options))
    assert learner.updates == 4 * rollouts
    return agent.get_weights()


def comes_and_goes(step):
    return np.array([[True, step < 4, step > 1]] * 4)


@pytest.mark.parametrize("recurrent", [0, 4])
def test_the_compiled_update_is_stock_paddles(recurrent):
    ours, stock = (learned(k, recurrent, absent=comes_and_goes) for k in ("tuned", "stock"))
    for name, values in stock.items():
        np.testing.assert_allclose(ours[name], values, atol=2e-5, err_msg=name)


def test_an_agent_is_moved_by_its_own_reward_alone():
    usual, changed = learned(), learned(change=lambda rewards: rewards * np.float32([1, -1000, 1]))
    for name, values in usual.items():
        np.testing.assert_array_equal(changed[name][[0, 2]], values[[0, 2]])
    assert not np.allclose(changed["actor.weight_0"][1], usual["actor.weight_0"][1])


def test_an_agent_that_has_left_does_not_drift(kernels):
    rollouts = iter([True] * 7 + [False] * 7)
    once = learned(kernels, rollouts=1)
    twice = learned(kernels, absent=lambda step: np.array([[True, next(rollouts), True]] * 4))
    for name, values in once.items():
        np.testing.assert_array_equal(twice[name][1], values[1])
    assert not np.allclose(twice["actor.weight_0"][0], once["actor.weight_0"][0])


def test_learning_replays_the_memory_that_acting_had():
    """Across the edges of sequences, episode ends and absences."""
    model = MAPPOModel(TEAM, [8], recurrent=4, seed=0)
    model.actor.head.weight_0.set_value(paddle.randn(model.actor.head.weight_0.shape))

    class Checked(MAPPO):
        def learn(self, obs, actions, *, log_probs, alive, values, mask, memory, keep, **rest):
            policy, now, _ = self.policy_and_values(obs, mask, memory, keep)
            seen.append(alive.sum().item())
            for ours, noted in ((policy.log_prob(actions), log_probs), (now, values)):
                np.testing.assert_allclose(
                    (ours * alive).numpy(), (noted * alive).numpy(), atol=1e-5
                )
            return (paddle.zeros([]),) * 4

    agent, seen = PPOAgent(Checked(model), epochs=1, minibatches=3, seed=0), []
    learner = RolloutLearner(agent, 6, sequence_steps=4)
    learner.update(played(agent, TEAM, absent=comes_and_goes))
    assert sum(seen) + len(learner.held) == 4 * (6 + 4 + 4)
    with pytest.raises(InputError, match="has memory"):
        agent.predict(np.zeros((1, 9)))


def test_a_central_critic_sees_the_others_or_the_state_and_a_local_one_does_not():
    def seen(team, **options):
        obs = paddle.randn([4, team.obs_size + team.state_size])
        obs.stop_gradient = False
        MAPPOModel(team, [32], seed=0, **options).value(obs)[:, 1].sum().backward()
        return np.flatnonzero(obs.grad.abs().sum(0)).tolist()

    assert seen(TEAM, central=False) == [2, 3, 4]
    assert seen(TEAM) == [*range(9)]
    assert seen(Team(TEAM.names, TEAM.obs_sizes, ACTIONS, state_size=2)) == [2, 3, 4, 9, 10]
    with pytest.raises(InputError, match="use MAPPO"):
        IPPO(MAPPOModel(TEAM))


def test_the_clipped_value_loss_by_hand():
    values, targets, old = map(device.tensor, ([1, 1, 0.1], [2, 0, 2], [0, 0, 0]))
    losses = MAPPO(MAPPOModel(TEAM), value_clip=0.2).value_loss(values, targets, old)
    np.testing.assert_allclose(losses.numpy(), [0.5 * 1.8**2, 0.5, 0.5 * 1.9**2], rtol=1e-6)


@pytest.mark.parametrize(
    ("td_lambda", "expected"), [(0, [6, 12, 3, 24]), (1, [7, 12, 3, 24]), (0.5, [6.5, 12, 3, 24])]
)
def test_lambda_returns_by_hand(td_lambda, expected):
    ended, terminated = np.array([0, 1, 1, 0], bool), np.array([0, 0, 1, 0], bool)
    returns = lambda_returns(
        np.arange(1, 5), 10 * np.arange(1, 5), terminated, ended, 0.5, td_lambda
    )
    np.testing.assert_allclose(returns, expected)
