"""The defaults that follow from the env and the run's length."""

from unittest import mock

import gymnasium
import numpy as np
import pytest
from commands import succeed
from gymnasium import spaces
from pydantic import Field

import oarlock
from oarlock.config import Count, files
from oarlock.config.checking import check
from oarlock.config.keys import values_of
from oarlock.recipes import PPOConfig, SACConfig
from oarlock.runs.sources import read_source
from oarlock.training.callbacks import Report
from oarlock.training.defaults import with_algorithm_and_length, with_every_default


def keys_for(env, **keys):
    source = read_source(files.merge({"env": {"id": env}}, keys))
    return values_of(with_every_default(with_algorithm_and_length(source))[0])


class Walk(gymnasium.Env):
    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = [0.0], 0
        return np.float32(self.place), {}

    def step(self, action):
        self.place[0] += 2 * action - 1
        self.time += 1
        return np.float32(self.place), 1.0, False, self.time >= 5, {}


class SharedWalk(Walk):
    place = [0.0]  # noqa: RUF012 (the fault under test)

    def reset(self, *, seed=None, options=None):
        self.place[0], self.time = 0.0, 0
        return np.float32(self.place), {}


class LicensedWalk(Walk):
    open_seats = 3

    def __init__(self):
        if not LicensedWalk.open_seats:
            raise OSError("no licence is free")
        LicensedWalk.open_seats -= 1

    def close(self):
        LicensedWalk.open_seats += 1


class Pennies(gymnasium.Env):
    observation_space = action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

    def __init__(self, second=-1.0, pay=1.0):
        self.second, self.pay = second, pay

    def reset(self, *, seed=None, options=None):
        return (0, 0), {}

    def step(self, action):
        won = self.pay * float(action[0] == action[1])
        return (0, 0), [won, self.second * won], True, False, {}


@pytest.mark.parametrize(
    ("env", "algorithm", "steps"),
    [
        ("CartPole-v1", "dqn", 400_000),
        ("Pendulum-v1", "sac", 100_000),
        ("simple_spread", "mappo", 5_000_000),
        ("ALE/Breakout-v5", "a2c", 2_400_000),
    ],
)
def test_an_env_alone_gets_an_algorithm_and_a_length(env, algorithm, steps):
    keys = keys_for(env)
    assert (keys["algorithm"], keys["total_steps"]) == (algorithm, steps)


def test_the_command_takes_an_env_and_says_what_it_chose(tmp_path, capsys):
    run = oarlock.train("cartpole-v1", {"total_steps": 40, "batch_size": 8}, out=tmp_path / "run")
    said = "Training dqn for 40 steps, as the env has one agent with discrete actions."
    assert said in capsys.readouterr().err
    stored = files.read(run.path / "config.yaml")
    assert (stored["algorithm"], stored["batch_size"], stored["dueling"]) == ("dqn", 8, True)


def test_a_misspelt_env_is_told_the_nearest():
    with pytest.raises(oarlock.InputError, match=r"config, file or env.*'Acrobot-v1'"):
        oarlock.train("Acrobat-v1")


@pytest.mark.parametrize(
    ("given", "copies", "steps"),
    [
        ({}, 16, 64),
        ({"env.copies": 2}, 2, 512),
        ({"env.single_instance": True}, 1, 1024),
        ({"Rollout-Steps": 2048}, 1, 2048),
        ({"total_steps": 9000}, 4, 64),
        ({"cluster.workers": 4}, 4, 64),
    ],
)
def test_a_rollout_keeps_its_size_around_what_is_given(given, copies, steps):
    keys = keys_for("CartPole-v1", **{"algorithm": "ppo", "total_steps": 100_000} | given)
    assert (keys["env.copies"], keys["rollout_steps"]) == (copies, steps)


@pytest.mark.parametrize(("env", "copies"), [("Walk", 16), ("SharedWalk", 1), ("LicensedWalk", 1)])
def test_an_env_that_cannot_have_copies_gets_one(env, copies):
    keys = keys_for(f"{__name__}:{env}", algorithm="ppo", total_steps=100_000)
    assert (keys["env.copies"], keys["rollout_steps"]) == (copies, 1024 // copies)
    assert LicensedWalk.open_seats == 3


def test_a_team_with_one_value_shares_its_rewards_unless_they_are_opposed(tmp_path):
    keys = {"algorithm": "vdn", "total_steps": 100}
    allies = keys_for(f"{__name__}:Pennies", **keys, **{"env.kwargs.second": 0.5})
    assert allies["env.common_reward"] == "mean"
    with pytest.raises(oarlock.InputError, match="rewards differ"):
        oarlock.train(keys, env=Pennies, out=tmp_path / "run")


class LongRollouts(PPOConfig):
    rollout_steps: Count = Field(500, ge=1)

    def usual_keys(self, task):
        return {"hidden": [10 * task.team.obs_size]}


class OwnSAC(SACConfig):
    pass


def test_a_subclass_overrules_its_bases_rules():
    keys = keys_for("CartPole-v1", algorithm=f"{__name__}:LongRollouts", total_steps=100_000)
    assert (keys["rollout_steps"], keys["hidden"], keys["env.copies"]) == (500, [40], 16)


class OwnLoss(SACConfig):
    def build_algorithm(self, model, team, seed):
        return super().build_algorithm(model, team, seed)


class OwnLossWithHorizon(OwnLoss):
    uses_horizon = True


def test_only_a_loss_that_uses_the_horizon_is_given_longer_returns():
    own = [f"{__name__}:{name}" for name in ("OwnLoss", "OwnLossWithHorizon", "OwnSAC")]
    names = [*own, "sac", "ddpg", "td3", "iddpg", "maddpg", "matd3"]
    assert [keys_for("Pendulum-v1", algorithm=x)["replay.n_step"] for x in names] == [1] + [3] * 8
    names = "dqn", "iql", "vdn", "qmix", "qplex"
    assert {keys_for("CartPole-v1", algorithm=x)["replay.n_step"] for x in names} == {3}


@pytest.mark.parametrize("lengths", [(10, 3_000_000), (3_000_000, 10)])
def test_a_run_of_another_length_starts_from_the_same_networks(tmp_path, lengths):
    keys = {"algorithm": "vdn", "env.id": "simple_spread", "eval.episodes": 1, "log.every": 1}
    options = {"out": tmp_path, "progress": False, "callbacks": [Report.stop]}
    oarlock.train(keys, {"total_steps": lengths[0]}, **options)
    then = files.read(tmp_path / "config.yaml")
    start = {"init.policy": str(tmp_path), "total_steps": lengths[1]}
    now = keys_for("simple_spread", **start)
    assert keys_for("simple_spread", algorithm="iql", **start)["hidden"] == then["hidden"]
    assert then["share_actor"] == (lengths[0] > 10)
    for key in ("hidden", "norm", "dueling", "share_actor"):
        assert now[key] == then[key], key


class Siblings(gymnasium.Env):
    observation_space = spaces.Dict(dict.fromkeys(("left", "right"), Walk.observation_space))
    action_space = spaces.Dict(dict.fromkeys(("left", "right"), Walk.action_space))


def test_agents_with_unlike_names_are_not_made_to_share_a_network():
    source = {"algorithm": "iql", "total_steps": 3_000_000}
    assert not keys_for(f"{__name__}:Siblings", **source)["share_actor"]


def test_the_networks_are_those_of_the_policy_that_a_run_starts_from(tmp_path):
    keys = {"algorithm": "dqn", "env.id": "CartPole-v1", "total_steps": 10, "eval.episodes": 1}
    first = oarlock.train(
        keys, {"dueling": False, "obs_epsilon": 0.5}, out=tmp_path / "a", progress=False
    )
    then = oarlock.train(keys, {"init.policy": str(first.path)}, out=tmp_path / "b", progress=False)
    assert then.score == first.score
    assert files.read(then.path / "config.yaml")["obs_epsilon"] == 0.5


@pytest.mark.slow
def test_a_sweep_keeps_what_the_rules_chose_and_is_labelled_by_what_was_given(tmp_path):
    keys = "updates_per_step=0.001", "eval.episodes=1", "eval.every=0", "--seeds", 1
    for steps in (2000, 4000, 4000):
        succeed("sweep", "CartPole-v1", f"total_steps={steps}", *keys, "--out", tmp_path / "a")
    stored = files.read(tmp_path / "a" / "CartPole-v1" / "seed0" / "config.yaml")
    assert (stored["total_steps"], stored["env"]["copies"]) == (4000, 1)

    for steps in (128, 64):
        keys = {"algorithm": "a2c", "total_steps": 8000, "rollout_steps": steps, "eval.every": 0}
        oarlock.train("CartPole-v1", keys, out=tmp_path / "b" / str(steps), callbacks=[Report.stop])
    said = succeed("plot", tmp_path / "b", "--out", tmp_path / "b.png")
    assert "rollout_steps=64" in said
    assert "env.copies" not in said


def test_a_rate_that_is_held_falls_at_the_end_of_a_longer_run_too():
    keys = {"algorithm": "a2c", "env": {"id": "x"}, "total_steps": 1000}
    rate = check(keys).schedule({"start": 2, "end": 0, "hold": 0.8})
    assert [*map(rate, (0, 800, 900, 1000))] == [2, 2, 1, 0]
    assert keys_for("ALE/Pong-v5")["learning_rate"] == {"start": 0.002, "end": 0, "hold": 0.8}


def test_rewards_that_random_play_never_met_are_not_pooled():
    keys = keys_for(f"{__name__}:Pennies", algorithm="vdn", **{"env.kwargs.pay": 0})
    assert keys["env.common_reward"] is None


def test_a_zero_sum_game_is_judged_against_random_play(tmp_path):
    run = oarlock.train({"total_steps": 8}, env=Pennies, out=tmp_path / "run", progress=False)
    assert {"eval/random_return", "eval/random/wins"} <= run.metrics[-1].keys()


def test_a_simulator_is_made_once_to_choose_an_algorithm_and_to_train(tmp_path):
    made = mock.Mock(side_effect=Walk)
    keys = {"total_steps": 8, "env.single_instance": True}
    oarlock.train(keys, env=lambda: made(), out=tmp_path / "run", progress=False)
    assert made.call_count == 1


def test_what_the_rules_chose_is_shown():
    lines = {" ".join(x.split()[:5]) for x in succeed("config", "simple_spread").splitlines()}
    assert lines >= {"algorithm: mappo # by rule", "gamma: 0.9 # by rule"}
