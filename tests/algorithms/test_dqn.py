"""DQN and its relatives against PARL, against sums done by hand, and against eager Paddle."""

import copy
from pathlib import Path

import oarlock

# isort: split
import numpy as np
import paddle
import parl
import pytest
from compiler_tools import warnings_heard
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_models import assert_same_weights, unstack

from oarlock.agents import DQNAgent
from oarlock.agents.rewards import RewardNormaliser
from oarlock.algorithms import DQN, IQL, QMIX, VDN, lambda_returns, n_step_returns
from oarlock.backend import device
from oarlock.envs import ActionShape, Observation, Team
from oarlock.models import DQNModel, QMIXModel
from oarlock.models.mixers import MonotonicMixer

EXAMPLES = Path(__file__).parents[2] / "examples"
ONE = Team(["agent"], [5], [ActionShape.discrete(3)])
PAIR = Team(["a0", "a1"], [2, 2], [ActionShape.discrete(2)] * 2)


class Plain(parl.Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.layers = paddle.nn.Linear(obs_dim, act_dim)

    def forward(self, obs):
        return self.layers(obs)


class Frames(Plain):
    def __init__(self, act_dim):
        super().__init__(2, act_dim)

    def forward(self, frames):
        assert frames.ndim > 2
        return self.layers(frames.flatten(1)[:, :2] / 255)


class Echo(oarlock.models.Model):
    """Its values are its observations, plus one weight that starts at zero."""

    def __init__(self, team=PAIR):
        super().__init__()
        self.team, self.action_head = team, oarlock.models.ActionHead(team.actions)
        self.weight = self.create_parameter([1], is_bias=True)

    def forward(self, obs):
        return obs + self.weight


def errors(algorithm, **fields):
    return DQNAgent(algorithm).learn(**{k: np.array(x) for k, x in fields.items()})["td_error"]


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("built_in", [True, False], ids=["our model", "the user's model"])
def test_updates_are_parls(double, built_in):
    def plain(model):
        twin = Plain(1, 1)
        twin.layers = unstack(model.actor, 0) if built_in else copy.deepcopy(model.layers)
        return twin

    model = DQNModel(ONE, (16, 16), seed=0) if built_in else Plain(5, 3)
    theirs = (parl.algorithms.DDQN if double else parl.algorithms.DQN)(plain(model), 0.9, 0.02)
    ours = DQNAgent(DQN(model, 0.9, 0.02, tau=1, target_every=4, double=double))
    rng = np.random.default_rng(0)
    for update in range(1, 11):
        obs, next_obs = rng.normal(size=(2, 32, 5)).astype(np.float32)
        reward, terminal = np.float32([rng.normal(size=(32, 1)), rng.random((32, 1)) < 0.2])
        index = rng.integers(3, size=(32, 1))
        loss = ours.learn(obs, np.eye(3)[index[:, 0]], reward, next_obs, terminal)["loss"]
        expected = theirs.learn(*map(paddle.to_tensor, (obs, index, reward, next_obs, terminal)))
        assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
        if update % 4 == 0:
            theirs.sync_target()
    assert_same_weights(plain(ours.alg.model), theirs.model)
    assert_same_weights(plain(ours.alg.target_model), theirs.target_model)
    np.testing.assert_array_equal(
        ours.predict(obs).argmax(1), theirs.predict(paddle.to_tensor(obs)).argmax(1)
    )


STEP = {"obs": [[1, 2, 3, 4]], "action": [[1, 0, 0, 1]], "reward": [[1, 1]]}
STEP |= {"next_obs": [[10, 20, 40, 30]], "terminal": [[0, 0]]}


@pytest.mark.parametrize(
    ("change", "alone", "summed"),
    [
        ({}, [1 - 11, 4 - 21], 5 - 31),
        ({"next_mask": [[1, 0, 1, 1]]}, [1 - 6, 4 - 21], 5 - 26),
        ({"horizon": [[2]]}, [1 - 6, 4 - 11], 5 - 16),
        ({"terminal": [[1, 0]]}, [1 - 1, 4 - 21], 5 - 21),
        ({"terminal": [[1, 1]]}, [1 - 1, 4 - 1], 5 - 1),
        (  # the second is absent, and joins at the next step
            {"alive": [[True, False]], "action": [[1, 0, 0, 0]], "reward": [[1, 0]]},
            [1 - 11, 0 - 20],
            1 - 31,
        ),
    ],
)
def test_td_errors_by_hand(change, alone, summed):
    np.testing.assert_allclose(errors(IQL(Echo(), 0.5), **STEP | change), [alone])
    np.testing.assert_allclose(errors(VDN(Echo(), 0.5), **STEP | change), [[summed] * 2])


def test_nothing_follows_for_a_team_whose_last_agent_terminates():
    model = Echo()
    model.mixer = lambda values, obs: values.sum(1, keepdim=True) + 100
    last = {"alive": [[True, False]], "action": [[1, 0, 0, 0]], "terminal": [[1, 0]]}
    found = errors(QMIX(model, 0.5), **STEP | last, next_mask=[[1, 1, 0, 0]])
    np.testing.assert_allclose(found, [[101 - 1] * 2])


@pytest.mark.parametrize(
    ("options", "targets"),
    [
        ({}, [1 + 2, 2 + 4, 3 + 8]),
        ({"n_step": 2}, [1 + 1 + 2, 2 + 1.5 + 4, 3 + 8]),
        ({"td_lambda": 0.5}, [1 + 1 + 6.75 / 4, 2 + 2 + 11 / 4, 3 + 8]),
    ],
)
def test_returns_of_a_sequence_stop_at_its_last_valid_step(options, targets):
    def steps(*rows):
        return np.reshape(rows, (4, 1, -1))

    algorithm = DQN(Echo(Team(["a"], [2], [ActionShape.discrete(2)])), 0.5, **options)
    fields = {"obs": steps(*[[0, 0]] * 4), "action": steps(*[[1, 0]] * 4)}
    fields |= {"reward": steps(1, 2, 3, 99), "terminal": steps(0, 0, 0, 0)}
    fields |= {"next_obs": steps([4, 0], [0, 8], [16, 0], [99, 99])}
    result = DQNAgent(algorithm).learn(**fields, valid=np.array([[1], [1], [1], [0]], bool))
    np.testing.assert_allclose(-result["td_error"][:3, 0], targets)
    assert result["loss"] == pytest.approx(np.mean(np.square(targets)))


@given(st.integers(0, 99), st.integers(1, 6))
@settings(max_examples=15)
def test_returns_are_the_same_on_tensors_and_agree_at_their_extremes(seed, steps):
    rng = np.random.default_rng(seed)
    arrays = [*rng.normal(size=(2, steps, 3)), *(rng.random((2, steps, 3)) < 0.3)]
    tensors = [*map(device.tensor, arrays)]
    for td_lambda, n in ((0, 1), (1, steps)):
        expected = lambda_returns(*arrays, 0.9, td_lambda)
        for found in (
            lambda_returns(*tensors, 0.9, td_lambda),
            *(n_step_returns(*each, 0.9, n) for each in (arrays, tensors)),
        ):
            np.testing.assert_allclose(np.array(found), expected, atol=1e-5)


def test_dueling_values_are_the_groups_value_plus_centred_advantages():
    model = DQNModel(Team(["a"], [1], [ActionShape.discrete(2, 3)]), [], dueling=True)
    model.actor.bias_0.set_value(np.float32([[10, 1, 3, 20, 1, 2, 6]]))
    np.testing.assert_allclose(model(paddle.zeros([1, 1])), [[9, 11, 18, 19, 23]])


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(0, 3), st.floats(0.1, 30))
@settings(max_examples=40)
def test_the_teams_value_never_falls_as_an_agents_rises(seed, agents, state_size, spread):
    rng = np.random.default_rng(seed)
    names, actions = [f"a{i}" for i in range(agents)], [ActionShape.discrete(2)] * agents
    team = Team(names, [2] * agents, actions, state_size=state_size)
    mixer = MonotonicMixer(team, 4, 5, seed=seed)
    for parameter in mixer.parameters():
        parameter.set_value(rng.normal(size=parameter.shape).astype(np.float32))
    obs = device.tensor(rng.normal(size=(64, team.obs_size + state_size)))
    values = spread * rng.normal(size=(64, agents))
    raised = values + rng.exponential(size=values.shape) * (rng.random(values.shape) < 0.5)
    low, high = (mixer(device.tensor(x), obs).numpy() for x in (values, raised))
    assert (high >= low - 1e-5 * np.abs(low)).all()
    assert (high > low).any()


def test_learning_remembers_what_acting_did_while_an_agent_comes_and_goes():
    agent = DQNAgent(IQL(DQNModel(PAIR, [4], recurrent=3, seed=0), gamma=0), epsilon=0)
    rng, state, rows, values = np.random.default_rng(0), np.full((1, 6), 0.5, np.float32), [], []
    alive = np.array([[[1, 1]], [[1, 0]], [[1, 1]], [[1, 1]]], bool)
    seen = rng.normal(size=(5, 1, 4)).astype(np.float32)
    for step, present in enumerate(alive):
        with agent.acting():
            q = agent.call(agent.alg.predict_step, seen[step], state)[0]
        obs = Observation(seen[step], present, present.repeat(2, axis=1))
        action, notes, state = agent.act(obs, state, explore=True)
        rows.append((action, notes["memory"]))
        values.append((q * action).reshape(2, 2).sum(axis=1))
    action, memory = map(np.array, zip(*rows, strict=True))
    zeros, more = np.zeros((4, 1, 2)), {"alive": alive, "memory": memory, "valid": alive[..., 0]}
    found = agent.learn(seen[:-1], action, zeros, seen[1:], zeros, **more)["td_error"]
    np.testing.assert_allclose(found, values, atol=1e-6)


def test_each_agent_explores_alone_among_its_allowed_choices():
    team = Team(["a0", "a1"], [3, 3], [ActionShape.discrete(3)] * 2)
    agent = DQNAgent(IQL(Echo(team)), epsilon=0.4, seed=0)
    obs, mask = np.tile([9, 2, 1], (20_000, 2)), np.tile([False, *[True] * 5], (20_000, 1))
    action = agent.sample(obs, mask)
    np.testing.assert_allclose(action.mean(0), [0, 0.8, 0.2, 11 / 15, 2 / 15, 2 / 15], atol=0.01)
    assert (action[:, 2] * (1 - action[:, 3])).mean() == pytest.approx(0.2 * 4 / 15, abs=0.01)


def test_rewards_are_centred_and_the_absent_do_not_count():
    normaliser, alive = RewardNormaliser(1, gamma=0.5), np.eye(2, dtype=bool)
    reward, horizon = np.array([[1, 0], [0, 7 * 1.5]]), np.array([[1], [2]])
    found = normaliser(reward, np.zeros((2, 2)), alive=alive, horizon=horizon)
    np.testing.assert_allclose(found[alive], 0.5**0.5 * np.array([-1, 1.5]), 1e-6)  # about 4, by 3
    # A last step loses the constant twice over. It is 5 / 3, and leaves -2 / 3 and 2 / 3.
    found = RewardNormaliser(1, gamma=0.5)(np.array([1.0, 4.0]), np.array([0, 1]))
    np.testing.assert_allclose(found[:, 0], 0.5**0.5 * np.array([-1, 1]), 1e-6)


def test_a_rare_reward_is_scaled_to_at_most_ten_times_the_spread():
    reward = np.zeros((10_000, 2))
    reward[:2] = [[1, 0], [4, 0]]
    found = RewardNormaliser(2, gamma=1)(reward, reward > 3)
    np.testing.assert_allclose(found[:3], [[0.25, 0], [1, 0], [0, 0]])


@settings(max_examples=10)
@given(
    st.sampled_from([IQL, VDN, QMIX]),
    st.sampled_from([0, 3]),
    st.sampled_from([{}, {"td_lambda": 0.7}, {"n_step": 2, "huber": True, "double": False}]),
    st.booleans(),
)
def test_compiled_updates_match_paddles(kind, recurrent, options, dueling):
    team = Team(["a", "b"], [3, 2], [ActionShape.discrete(3), ActionShape.discrete(2, 2)], None, 2)

    def trained(kernels):
        build = QMIXModel if kind is QMIX else DQNModel
        model = build(team, [8], recurrent=recurrent, dueling=dueling, seed=0)
        agent, rng = DQNAgent(kind(model, max_grad_norm=0.5, **options)), np.random.default_rng(0)
        sizes = {"obs": 5, "next_obs": 5, "state": 2, "next_state": 2, "action": 7, "weight": 1}
        sizes |= {"memory": 2 * recurrent} if recurrent else {}
        with device.configured("cpu", 1, kernels), warnings_heard() as heard:
            for _ in range(3):
                rows = {name: rng.random((3, 4, size)) for name, size in sizes.items()}
                for name, size in {"terminal": 2, "alive": 2, "next_mask": 7}.items():
                    rows[name] = rng.random((3, 4, size)) < 0.7
                valid, reward = np.tri(4, 3, dtype=bool).T, rng.normal(size=(3, 4, 1)).repeat(2, 2)
                result = agent.learn(**rows, reward=reward, valid=valid)
        assert not heard
        assert agent.alg.optimizer.moments[0, 0, :24].numpy().any()  # of the first layer
        return [*result.values(), agent.alg.optimizer.moments.numpy()]

    for ours, paddles in zip(trained("tuned"), trained("stock"), strict=True):
        np.testing.assert_allclose(ours, paddles, rtol=2e-3, atol=2e-5)


@pytest.mark.parametrize(("algorithm", "score"), [("qmix", 8), ("vdn", 7)])
def test_the_two_step_game(algorithm, score, tmp_path):
    keys = {"algorithm": algorithm, "checkpoint.every": 0}
    run = oarlock.train(EXAMPLES / "two_step.yaml", keys, out=tmp_path, progress=False)
    assert run.metrics[-1]["eval/return"] == score


@pytest.mark.parametrize(
    ("model", "env"),
    [("Plain", "CartPole-v1"), ("Frames", f"{Path(__file__).parents[1]}/probe_envs.py:Spot")],
)
def test_a_model_written_for_parl_trains_from_a_config(model, env, tmp_path):
    keys = {"algorithm": "dqn", "env": {"id": env}, "total_steps": 16, "warmup_steps": 8}
    keys |= {"model": f"{__file__}:{model}", "eval": {"episodes": 1}}
    assert oarlock.train(keys, out=tmp_path, progress=False).metrics[-1]["updates"] == 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"algorithm": "dqn", "env.id": "Pendulum-v1"}, "needs discrete actions.* Use sac, td3"),
        ({"env.kwargs.continuous_actions": True}, "'agent_0' of simple_spread .* Use matd3"),
        ({"algorithm": "dqn"}, "trains one agent.* Use iql, vdn or qmix"),
        ({"env.common_reward": None}, r"rewards differ: agent_\d got .* env.common_reward=sum"),
        ({"algorithm": "vdn", "env.id": "simple_tag"}, "rewards differ.* or use iql"),
        ({"env.id": "Foraging-8x8-2p-2f-coop-v3", "env.common_reward": None}, "rewards differ"),
        ({"env.id": "rware-tiny-2ag-v2", "env.common_reward": None}, "rewards differ"),
        ({"epsilon": {"start": 100, "end": 5}}, "epsilon.*at most 1"),
        ({"td_lambda": 0.5, "replay.n_step": 3}, "td_lambda or replay.n_step"),
    ],
)
def test_refusals_name_what_to_use(keys, message, tmp_path):
    base = {"algorithm": "qmix", "env": {"id": "simple_spread"}, "total_steps": 1000}
    with pytest.raises(oarlock.InputError, match=message):
        oarlock.train(base, keys, out=tmp_path / "run", progress=False)
    assert not (tmp_path / "run").exists()


def test_rewards_that_first_differ_in_training_are_refused_then():
    with pytest.raises(oarlock.InputError, match="a1 got 0 and a0 got 1"):
        errors(VDN(Echo()), **STEP | {"reward": [[1, 0]]})


@pytest.mark.parametrize("shape", [(5,), (5, 1)])
def test_actions_may_be_indices_as_in_parl(shape):
    rng, indices = np.random.default_rng(0), np.array([2, 0, 1, 1, 2])
    (obs, next_obs), reward = rng.normal(size=(2, 5, 4)), rng.normal(size=5)
    team = Team(["agent"], [4], [ActionShape.discrete(3)])
    errors = [
        DQNAgent(DQN(DQNModel(team, [8], seed=0))).learn(obs, action, reward, next_obs, 0 * reward)
        for action in (indices.reshape(shape), np.eye(3)[indices])
    ]
    np.testing.assert_array_equal(errors[0]["td_error"], errors[1]["td_error"])
