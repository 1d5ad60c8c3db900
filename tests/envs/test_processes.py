"""Copies in other processes, against the same copies in this one."""

import json
import subprocess
import sys
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import psutil
import pytest
from commands import command
from resuming import COMMON, REPLAY, TESTS, cut, outcome, train

import oarlock
from oarlock.config import files
from oarlock.envs import make_envs
from oarlock.runs import checkpoints
from oarlock.sampling.joint_policy import at_random

WALK = f"{TESTS / 'process_envs.py'}:Walk"
KEYS = files.merge(COMMON, {"algorithm": "ddpg", "env.id": WALK, "eval.episodes": 1, **REPLAY})


def play(envs, steps=20):
    act, obs = at_random(envs.team, 0), envs.reset(3)
    seen = [obs]
    for _ in range(steps):
        step = envs.step(act(obs))
        obs = step.obs
        seen += [step, obs.state, step.final.state]
    return seen


def all_ended(processes, seconds=10):
    alive = psutil.wait_procs(processes, seconds)[1]
    return all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_a_team_with_masks_and_absent_agents_steps_as_in_one_process():
    name = f"{TESTS / 'probe_envs.py'}:Shifts"
    here = make_envs(name, 3, frame_stack=2)
    with closing(make_envs(name, 3, frame_stack=2, processes=2)) as there:
        assert there.team == here.team
        np.testing.assert_equal(play(there), play(here))


def test_weights_are_the_same_for_any_count_and_resume_across_counts(tmp_path, caplog):
    alone = train(tmp_path / "alone", KEYS)
    shared = train(tmp_path / "shared", KEYS, {"env.processes": 2})
    assert outcome(shared) == outcome(alone)
    for run, processes in ((alone, 2), (shared, 0)):
        stopped = cut(run.path, tmp_path / str(processes), 150)
        oarlock.resume(stopped, {"env.processes": processes}, progress=False)
        assert outcome(stopped) == outcome(alone)
    assert "afresh" not in caplog.text


def test_each_copy_has_global_generators_of_its_own():
    with closing(make_envs(WALK, 2, {"dice": "global"}, processes=1)) as one:
        expected, state = play(one), one.state_dict()
    with closing(make_envs(WALK, 2, {"dice": "global"}, processes=9)) as two:
        np.testing.assert_equal(play(two), expected)
        two.load_state_dict(state)  # raises unless the episodes play again alike
    assert expected[0].values[0, 0] != expected[0].values[1, 0]


def test_a_dead_process_is_named_in_one_line_and_the_run_is_saved(tmp_path, monkeypatch):
    before = set(psutil.Process().children())

    def kill(report):
        for victim in set(psutil.Process().children()) - before:
            victim.kill()

    monkeypatch.setattr(oarlock, "train", partial(oarlock.train, callbacks=[kill]))
    (config := tmp_path / "keys.json").write_text(json.dumps(KEYS))
    result = command("train", config, "env.processes=1", "--out", tmp_path / "run")
    assert result.status == 1
    assert "Walk: the process of copies 0 to 2 " in result.errors
    assert "step 42 is saved" in result.errors
    assert checkpoints.latest(tmp_path / "run" / "checkpoints").step == 42
    assert set(psutil.Process().children()) == before


def test_what_the_script_defined_travels_and_an_error_keeps_its_traceback(monkeypatch):
    def jammed():
        from process_envs import Walk

        return Walk(fate="raise")

    spec = gymnasium.envs.registration.EnvSpec("Jammed-v0", jammed)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with (
        closing(make_envs("Jammed-v0", processes=1)) as envs,
        pytest.raises(RuntimeError, match="Jam: stuck at 7") as error,
    ):
        play(envs)
    assert 'raise Jam(7, "stuck")' in error.value.__notes__[-1]


def test_an_env_that_is_already_a_batch_stays_in_this_process(caplog):
    envs = make_envs("simple_spread", 2, processes=1)
    np.testing.assert_equal(play(envs, 2), play(make_envs("simple_spread", 2), 2))
    assert "env.processes is not used" in caplog.text


@pytest.mark.skipif(sys.platform == "win32", reason="hangs in the C library")
def test_no_process_imports_paddle_or_outlives_a_learner_that_is_killed(tmp_path):
    script = f"""
import numpy as np
from oarlock.envs import make_envs
envs = make_envs({WALK!r}, 1, {{"fate": "hang", "pids": {str(tmp_path)!r}}}, processes=1)
envs.reset(0)
envs.step(np.zeros((1, 3)))
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as learner:
        assert b"hanging\n" in learner.stderr
        family = psutil.Process(learner.pid).children(recursive=True)
        learner.kill()
    assert {int(path.name) for path in tmp_path.iterdir()} <= {each.pid for each in family}
    assert all_ended(family, 6)
