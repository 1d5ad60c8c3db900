"""A shared actor in a team of another size."""

import json

import numpy as np
import pytest
from commands import succeed
from mpe2.all_modules import mpe_environments
from resuming import COMMON, REPLAY, train

import oarlock
from oarlock.config import files

NEAR = {"num_agent_neighbors": 2, "num_landmark_neighbors": 1, "max_cycles": 4}
SPREAD = files.merge(COMMON, REPLAY | {"algorithm": "maddpg", "total_steps": 45})
SPREAD = files.merge(SPREAD, {"env": {"id": "simple_spread", "kwargs": NEAR}, "share_actor": True})
SPREAD = files.merge(SPREAD, {"env.kwargs.continuous_actions": True})


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    return train(tmp_path_factory.mktemp("three"), SPREAD)


def statistics(agent, count):
    return (getattr(agent.normaliser, x).reshape(count, -1) for x in ("mean", "variance"))


def test_old_agents_act_as_they_did_and_new_ones_by_the_statistics_of_all(three):
    small, large = oarlock.load(three), oarlock.load(three, env_kwargs={"N": 5})
    module = next(x for name, x in mpe_environments.items() if "simple_spread" in name)
    obs = module.parallel_env(N=5, continuous_actions=True, **NEAR).reset(seed=0)[0]
    actions, known = large.predict(obs), [f"agent_{index}" for index in range(3)]
    assert actions.keys() == obs.keys()
    for name, action in small.predict({name: obs[name] for name in known}).items():
        np.testing.assert_allclose(actions[name], action, atol=1e-6)

    (means, variances), (mean, variance) = statistics(small.agent, 3), statistics(large.agent, 5)
    np.testing.assert_allclose(mean[3:], [means.mean(0)] * 2, atol=1e-9)
    squares = (variances + means**2).mean(0)
    np.testing.assert_allclose(variance[3:], [squares - means.mean(0) ** 2] * 2, atol=1e-9)


def test_eval_video_and_a_new_run_take_another_size(three, tmp_path):
    before = {path: path.read_bytes() for path in three.path.glob("*.*")}
    score = json.loads(succeed("eval", three.path, "--env", "N=5", "--json", "--best"))
    assert len(score["per_agent"]) == 5
    assert score == oarlock.evaluate(three, best=True, env_kwargs={"N": 5})
    film = ("--out", tmp_path / "two.gif", "--episodes", "1")
    assert "frames" in succeed("video", three.path, "--env", "N=2", *film)
    assert before == {path: path.read_bytes() for path in three.path.glob("*.*")}

    changes = {"env.kwargs.N": 5, "init.policy": str(three.path), "total_steps": 3}
    started = train(tmp_path / "five", SPREAD, changes | {"critic": "pooled", "share_actor": False})
    assert oarlock.evaluate(started) == oarlock.evaluate(three, env_kwargs={"N": 5})


def test_a_side_grows_against_fixed_agents(tmp_path):
    keys = {"algorithm": "mappo", "critic": "pooled", "share_actor": True, "recurrent": 4}
    keys |= {"env": {"id": "simple_tag", "kwargs": NEAR}, "fixed": {"agent_*": "random"}}
    keys |= {"total_steps": 12, "rollout_steps": 4, "epochs": 1, "minibatches": 1}
    run = train(tmp_path, files.merge(COMMON, keys))
    score = oarlock.evaluate(run, env_kwargs={"num_adversaries": 4, "num_good": 2})
    assert len(score["per_agent"]) == 6


def test_what_cannot_play_is_refused_with_the_cause(three, tmp_path):
    with pytest.raises(
        oarlock.InputError, match=r"N=5.*No agent there is like agent_0.* 18 values"
    ):
        oarlock.load(three, env_kwargs={"N": 5, "num_agent_neighbors": 3})
    apart = train(tmp_path, SPREAD, {"share_actor": False, "total_steps": 3})
    with pytest.raises(oarlock.InputError, match=r"agent_3 has no weights.*share_actor=true"):
        oarlock.load(apart, env_kwargs={"N": 4})
    assert len(oarlock.evaluate(apart, env_kwargs={"N": 2})["per_agent"]) == 2


def test_a_shared_q_network_plays_in_a_larger_team(tmp_path):
    keys = {key: value for key, value in SPREAD.items() if key not in ("noise", "replay")}
    keys = files.merge(keys, {"algorithm": "iql", "env.kwargs.continuous_actions": False})
    score = oarlock.evaluate(train(tmp_path, keys), env_kwargs={"N": 5})
    assert len(score["per_agent"]) == 5
