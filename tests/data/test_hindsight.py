"""Hindsight replay gives steps that the env would have given, had it asked for other goals."""

import numpy as np
import pytest
from goal_envs import Line
from hypothesis import given, settings
from hypothesis import strategies as st
from resuming import TESTS, cut, outcome, train

import oarlock
from oarlock.agents import Hindsight
from oarlock.config import files
from oarlock.envs import make_envs
from oarlock.sampling.joint_policy import at_random

KEYS = {"algorithm": "dqn", "env.id": f"{TESTS / 'goal_envs.py'}:Line", "hidden": [8]}
KEYS |= {"total_steps": 90, "env.copies": 2, "warmup_steps": 20, "batch_size": 8}


@settings(max_examples=20)
@given(st.integers(0, 99), st.booleans(), st.sampled_from([0, 0.25]))
def test_each_new_row_is_the_envs_own_for_a_goal_that_came_later(seed, ends, effort):
    envs, hindsight = make_envs(Line, 3, {"ends": ends, "effort": effort}), Hindsight(4, seed)
    hindsight.attach(envs)
    obs, act, episodes = envs.reset(seed), at_random(envs.team, seed), []
    for _ in range(14):
        step = envs.step(action := act(obs))
        fields = {"obs": obs.values, "action": action, "reward": step.reward, "mask": None}
        fields |= {"next_obs": step.final.values, "terminal": step.terminated}
        episodes += hindsight.push(fields, step.ended)
        obs = step.obs
    episodes += hindsight.drain()
    assert sum(len(rows["obs"]) for rows in episodes) == 4 * 3 * 14
    for rows in episodes:
        (time, place, goal), (_, reached, same_goal) = rows["obs"].T, rows["next_obs"].T
        move = rows["action"].argmax(axis=1) - 1
        assert (goal == same_goal).all() and (reached == place + move).all()
        assert all(x in reached[time >= now] for x, now in zip(goal, time, strict=True))
        np.testing.assert_array_equal(
            rows["reward"][:, 0], (reached == goal) - 1 - effort * abs(move)
        )
        np.testing.assert_array_equal(rows["terminal"][:, 0], (reached == goal) & ends)


def test_a_goal_env_gets_it_by_default_and_resumes_exactly(tmp_path):
    run = train(tmp_path / "run", KEYS | {"checkpoint.every": 50, "eval.every": 0})
    assert files.read(run.path / "config.yaml")["replay"]["hindsight"] == 4
    again = cut(run.path, tmp_path / "again", 50)
    assert outcome(oarlock.resume(again, {"env.processes": 1}, progress=False)) == outcome(run)


def test_it_is_refused_with_no_goals(tmp_path):
    with pytest.raises(oarlock.InputError, match="needs a goal env"):
        train(tmp_path, KEYS | {"env.id": "CartPole-v1", "replay.hindsight": 4})
