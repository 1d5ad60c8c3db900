"""Plans, which take the Python out of rollouts and updates, and threads change no bit of a run."""

import copy
import pickle
from collections import Counter

import numpy as np
import pytest

import oarlock
from oarlock.agents import planned
from oarlock.backend import plan
from oarlock.backend.plan import Each, Plan, copy_rows
from oarlock.cluster.frames import Frames
from oarlock.config import files
from oarlock.config.checking import check
from oarlock.envs import make_envs
from oarlock.sampling.experience import StackedRollout
from oarlock.sampling.worker import Worker
from oarlock.training.trainer import build_learner

ROLLOUTS = {"total_steps": 640, "env.copies": 4, "rollout_steps": 16}
REPLAY = {"total_steps": 160, "warmup_steps": 40, "batch_size": 16}
TEAM = {"env.id": "Foraging-5x5-2p-1f-v3", "env.time_limit": 9}
SHOP, ROOM = {"env.id": "compiled_envs:Shop"}, {"env.id": "compiled_envs:Room"}
RACE = {"env.id": "compiled_envs:Race", "env.state": True}


def outcome(keys, folder, *callbacks):
    keys = {"eval.every": 0, "eval.episodes": 1, "log.every": 128} | keys
    run = oarlock.train(keys, out=folder, progress=False, callbacks=callbacks)
    lines = [{k: x for k, x in line.items() if "second" not in k} for line in run.metrics]
    return oarlock.load(run.path, trust=True).agent.get_weights(), lines


@pytest.mark.parametrize(
    ("keys", "repeats"),
    [
        ({"algorithm": "ppo", "log.info": ["sold"], "epochs": 2} | SHOP | ROLLOUTS, {16, 8}),
        ({"algorithm": "a2c"} | ROOM | ROLLOUTS, {16}),
        ({"algorithm": "mappo", "epochs": 2} | TEAM | ROLLOUTS, {16, 8}),
        ({"algorithm": "happo", "epochs": 2} | TEAM | ROLLOUTS, {16}),
        ({"algorithm": "mappo", "epochs": 2} | RACE | ROLLOUTS, {8}),
        ({"algorithm": "ppo", "env.id": "CartPole-v1", "normalise_obs": False} | ROLLOUTS, {32}),
        ({"algorithm": "td3", "replay.prioritised": True} | SHOP | REPLAY, {1}),
        ({"algorithm": "dqn", "env.id": "CartPole-v1", "target_every": 3} | REPLAY, {1}),
        ({"algorithm": "own_update:Config", "env.id": "CartPole-v1"} | REPLAY, {1}),
    ],
)
@pytest.mark.quick("keys[024678]-*")
def test_a_planned_run_is_the_stepwise_one(keys, repeats, tmp_path, monkeypatch):
    runs, run = Counter(), Plan.run
    monkeypatch.setattr(Plan, "run", lambda plan, count: runs.update([count]) or run(plan, count))
    with_plans = outcome(keys, tmp_path / "planned")
    assert {*runs} - {1} == repeats - {1}  # a compiled env's single step is a plan too
    assert min(runs[count] for count in repeats) >= 5
    made = runs.total()
    runs.clear()
    monkeypatch.setattr(planned, "_AGENTS", ())
    np.testing.assert_equal(outcome(keys, tmp_path / "stepwise"), with_plans)
    assert {*runs} <= {1}
    assert runs.total() != made


@pytest.mark.parametrize(
    "keys",
    [
        {"algorithm": "td3", "env.id": "Pendulum-v1", "hidden": [256, 256], "total_steps": 60},
        {"algorithm": "crossq", "env.id": "Pendulum-v1", "total_steps": 50},
        {"algorithm": "maddpg", "env.id": "simple_spread", "total_steps": 60},
    ],
)
def test_the_count_of_threads_changes_no_bit(keys, tmp_path):
    keys = {"warmup_steps": 40, "batch_size": 300} | keys
    one, three = (outcome(keys | {"threads": count}, tmp_path / str(count)) for count in (1, 3))
    np.testing.assert_equal(three, one)


def test_a_plan_follows_what_a_callback_changes(tmp_path, monkeypatch):
    def change(report):
        report.agent.normaliser.epsilon += 1
        report.agent.reward_normaliser.spread = 1.0

    keys = {"algorithm": "td3", "log.every": 20} | SHOP | REPLAY
    with_plans = outcome(keys, tmp_path / "planned", change)
    monkeypatch.setattr(planned, "_AGENTS", ())
    np.testing.assert_equal(outcome(keys, tmp_path / "stepwise", change), with_plans)


def test_an_agent_that_is_copied_in_training_keeps_its_own_weights(tmp_path):
    copies, obs = [], np.ones((1, 3), np.float32)

    def keep(report):
        copies.append((copy.deepcopy(report.agent), report.agent.predict(obs)))

    outcome({"algorithm": "td3", "log.every": 60} | SHOP | REPLAY, tmp_path, keep)
    assert copies[0][1] != copies[-1][1]
    for agent, action in copies:
        np.testing.assert_array_equal(agent.predict(obs), action)


def test_a_planned_rollout_can_be_sent_from_a_worker():
    config = check(files.merge({"algorithm": "ppo"}, SHOP | ROLLOUTS))
    envs = make_envs(config.env.id, 4)
    worker = Worker(envs, build_learner(config, envs.team, ()).agent, 0)
    rollout = [worker.collect(3)[0] for _ in range(2)][-1]
    assert isinstance(rollout, StackedRollout)
    np.testing.assert_equal(
        pickle.loads(pickle.dumps(Frames(envs.team, 1).pack(rollout))), [*rollout]
    )


def test_a_long_plan_gives_python_its_turns(monkeypatch):
    source, target = np.random.default_rng(0).random((2, 50, 1, 3), np.float32)
    calls, run = [], plan._run
    monkeypatch.setattr(plan, "_run", lambda *given: calls.append(given[2:]) or run(*given))
    monkeypatch.setattr(plan, "LONGEST_SECONDS", 0)
    copying = Plan()
    copying.add(copy_rows, Each(source), Each(target), 0)
    copying.run(50)
    np.testing.assert_array_equal(target, source)
    assert [call[:2] for call in calls] == [(at, at + 1) for at in range(50)]
