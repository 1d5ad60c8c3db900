"""The pooled critic, against sums by hand and under changes of order."""

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oarlock
from oarlock.config.checking import check
from oarlock.envs import ActionShape, Team
from oarlock.models import MADDPGModel, MAPPOModel

SPACES = {"fox": (3, ActionShape(2)), "hen": (2, ActionShape.discrete(3))}
SPACES["dog"] = SPACES["fox"]  # alike in all but name


def team_of(roles, state_size=0):
    names = [f"{role}_{index}" for index, role in enumerate(roles)]
    return Team(names, *zip(*map(SPACES.get, roles), strict=True), state_size=state_size)


def rows(rng, *widths):
    return [rng.normal(size=(4, width)).astype(np.float32) for width in widths]


def values(method, *arrays):
    return method(*map(paddle.to_tensor, arrays)).numpy()


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*SPACES]), min_size=2, max_size=8), st.integers(0, 2**32))
def test_values_follow_their_agents_when_like_agents_change_places(roles, seed):
    team, rng = team_of(roles), np.random.default_rng(seed)
    order = np.arange(len(team))
    for role in SPACES:
        places = np.flatnonzero(np.array(roles) == role)
        order[places] = rng.permutation(places)
    obs, action, own = rows(rng, team.obs_size, team.action_size, team.action_size)
    slices = (team.obs_slices, team.action_slices, team.action_slices)
    moved = [
        np.hstack([x[:, columns[agent]] for agent in order])
        for x, columns in zip((obs, action, own), slices, strict=True)
    ]
    q = MADDPGModel(team, [16, 16], critic="pooled", seed=seed)
    v = MAPPOModel(team, [16, 16], critic="pooled", seed=seed)
    for count, method in enumerate((v.value, q.value, q.value_of_own_action), 1):
        before = values(method, *(obs, action, own)[:count])
        np.testing.assert_allclose(values(method, *moved[:count]), before[:, order], atol=1e-5)
        assert np.ptp(before, axis=0).all()


def by_hand(model, obs, action):
    """The values of three foxes and two hens, with one hidden layer on each side of the pool."""
    team, weights = model.team, {k: v.numpy() for k, v in model.critic.state_dict().items()}
    kinds = np.array([name.startswith("hen") for name in team.names], int)

    def layer(name, index, kind, *parts):
        x = np.hstack(parts)
        weight, bias = (weights[f"{name}.{part}_{index}"][kind] for part in ("weight", "bias"))
        return x @ weight[: x.shape[1]] + bias

    own = zip(kinds, team.obs_slices, team.action_slices, strict=True)
    codes = np.maximum([layer("embedding", 0, k, obs[:, o], action[:, a]) for k, o, a in own], 0)
    common = [codes[kinds == 0].sum(0) / 3**0.5, codes[kinds == 1].sum(0) / 2**0.5]
    common.append(obs[:, team.obs_size :])
    hidden = [layer("values", 0, k, code, *common) for k, code in zip(kinds, codes, strict=True)]
    return np.hstack([layer("values", 1, k, x.clip(0)) for k, x in zip(kinds, hidden, strict=True)])


@pytest.mark.parametrize("state_size", [0, 2])
def test_values_and_each_agents_own_action_are_those_worked_by_hand(state_size):
    team = team_of(["fox", "hen", "fox", "fox", "hen"], state_size)
    model = MADDPGModel(team, [16], critic="pooled", seed=0)
    widths = team.obs_size + state_size, team.action_size, team.action_size
    obs, action, own = rows(np.random.default_rng(0), *widths)
    expected = by_hand(model, obs, action)
    np.testing.assert_allclose(values(model.value, obs, action), expected, atol=1e-6)

    fresh = paddle.to_tensor(own, stop_gradient=False)
    q = model.value_of_own_action(paddle.to_tensor(obs), paddle.to_tensor(action), fresh)
    for agent, columns in enumerate(team.action_slices):
        mixed = action.copy()
        mixed[:, columns] = own[:, columns]
        expected = by_hand(model, obs, mixed)[:, agent]
        np.testing.assert_allclose(q.numpy()[:, agent], expected, atol=1e-6)
    q[:, 2].sum().backward()
    assert [*np.flatnonzero(fresh.grad.numpy().any(axis=0))] == [5, 6]  # agent 2's own columns


@pytest.mark.parametrize("kind", [MADDPGModel, MAPPOModel])
def test_the_weights_do_not_grow_with_the_team(kind):
    few, many = (
        kind(team_of(["fox", "hen"] * count), [8, 8], critic="pooled", share_actor=True, seed=0)
        for count in (2, 50)
    )
    assert [x.shape for x in few.parameters()] == [x.shape for x in many.parameters()]


@pytest.mark.parametrize("algorithm", ["matd3", "mappo"])
def test_compiled_updates_are_the_eager_ones(algorithm, tmp_path, caplog):
    env = {"id": "simple_tag", "copies": 4, "kwargs": {"num_good": 2}}
    keys = {"algorithm": algorithm, "critic": "pooled", "hidden": [8, 8], "env": env}
    keys |= {"total_steps": 16, "threads": 1, "eval": {"episodes": 1, "max_steps": 25}}
    if algorithm == "mappo":
        keys |= {"rollout_steps": 2, "epochs": 1, "minibatches": 1}
    else:
        keys |= {"warmup_steps": 8, "batch_size": 8}
    compiled, eager = (
        oarlock.load(oarlock.train(keys | more, out=tmp_path / name, progress=False)).agent
        for name, more in {"compiled": {}, "eager": {"kernels": "stock"}}.items()
    )
    assert "is not compiled" not in caplog.text
    for name, weights in eager.get_weights().items():
        np.testing.assert_allclose(compiled.get_weights()[name], weights, atol=2e-5, err_msg=name)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"local_critics": ["agent_0"]}, "local_critics need critic=joint"),
        ({"model": "nets.py:Mine"}, "critic is for the built-in model"),
        ({"algorithm": "iddpg"}, "critic.*maddpg"),
    ],
)
def test_keys_that_would_undo_it_are_refused(keys, message):
    with pytest.raises(oarlock.InputError, match=message):
        env = {"id": "simple_spread"}
        check({"algorithm": "maddpg", "env": env, "total_steps": 9, "critic": "pooled"} | keys)
