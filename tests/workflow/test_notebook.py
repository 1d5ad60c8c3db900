"""Envs given as ``env=``, in this process and in a real Jupyter kernel."""

import json
import subprocess
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
from commands import refusal, succeed
from resume_envs import Drift
from resuming import DDPG, as_a_stranger, cut, outcome, train

import oarlock
from oarlock.training import given_env

ONLY = Drift()
SHORT = {"total_steps": 90}
ENV_CELL = """
import gymnasium, numpy as np, oarlock, signal

class Walk(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 9, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.t]), PAY, False, self.t == 5, {"is_success": self.t == 5}
"""
TRAIN_CELL = """
keys = {"algorithm": "a2c", "total_steps": 64, "kernels": "stock", "log.every": 16}
def interrupt(report):
    if report.step == 32:
        signal.raise_signal(signal.SIGINT)
oarlock.train(keys, env=Walk, out="run", callbacks=[interrupt])
"""


@pytest.fixture(scope="module")
def by_id(tmp_path_factory):
    return outcome(train(tmp_path_factory.mktemp("by_id"), DDPG, SHORT))


@pytest.mark.parametrize(
    ("env", "name"),
    [
        (Drift, "resume_envs:Drift"),
        (partial(Drift, "seed"), "<Drift>"),
        (Drift(), "<Drift object>"),
    ],
)
def test_a_given_env_trains_resumes_and_scores_as_one_named_by_id(tmp_path, by_id, env, name):
    run = train(tmp_path / "run", DDPG, SHORT, env=env)
    assert outcome(run) == by_id
    assert oarlock.config.files.read(run.path / "config.yaml")["env"]["id"] == name
    assert outcome(oarlock.resume(cut(run.path, tmp_path / "cut", 72), progress=False)) == by_id
    assert oarlock.evaluate(run) == oarlock.evaluate(run, env=Drift)


def test_another_process_needs_the_env_again(tmp_path, by_id, monkeypatch):
    run = cut(train(tmp_path / "run", DDPG, SHORT, env=Drift()).path, tmp_path / "cut", 72)
    monkeypatch.setattr(given_env, "_by_run", {})
    with pytest.raises(oarlock.InputError, match=r"<Drift object> .* pass it as env="):
        oarlock.resume(run)
    with pytest.raises(oarlock.InputError, match="observes 2 values against 3"):
        oarlock.resume(run, env=gymnasium.make("Pendulum-v1"))
    assert outcome(oarlock.resume(run, env=Drift, progress=False)) == by_id
    assert "pass it as env=" in refusal("eval", run)
    assert oarlock.load(run).predict(np.zeros(2)).shape == (2,)


def test_options_reach_the_env_the_same_in_training_resuming_and_scoring(tmp_path):
    options, got = {"size": (1, (2, 3)), "limit": None, "map": r"C:\new\1e3", "name": "no"}, []

    def make(**given):
        got.append(given)
        return Drift()

    keys = {"total_steps": 1, "env": {"copies": 1, "kwargs": options}, "eval.episodes": 1}
    run = train(tmp_path, DDPG, keys, env=make)
    oarlock.evaluate(oarlock.resume(run, {"total_steps": 2}, progress=False))
    assert got == [options] * 5


def test_a_class_from_a_module_is_found_by_commands_and_cannot_be_swapped(tmp_path):
    run = train(tmp_path, DDPG, {"total_steps": 3}, env=Drift)
    assert json.loads(succeed("eval", run.path, "--json", "--trust")) == oarlock.evaluate(run)
    with pytest.raises(oarlock.InputError, match="The env cannot change"):
        oarlock.resume(run, env=lambda: Drift("global"))


def test_a_given_env_does_not_vouch_for_other_code(tmp_path):
    (tmp_path / "wraps.py").write_text("def same(env):\n    return env\n")
    keys = {"total_steps": 3, "env.wrappers": f"{tmp_path / 'wraps.py'}:same"}
    run = train(tmp_path / "run", DDPG, keys, env=Drift)
    with as_a_stranger(), pytest.raises(oarlock.InputError, match=r"use \S*wraps.py:same\. "):
        oarlock.evaluate(run)


def test_a_single_instance_object_is_played_itself_and_left_open(tmp_path, caplog):
    env = Drift()
    env.close = pytest.fail
    keys = {"total_steps": 20, "env": {"copies": 1, "single_instance": True, "frame_stack": 2}}
    oarlock.evaluate(train(tmp_path, DDPG, keys, env=env))
    assert env.left < -20
    oarlock.resume(tmp_path, {"total_steps": 21}, progress=False)
    assert "afresh" not in caplog.text


def test_a_shipped_configs_options_stay_with_its_own_env(tmp_path):
    keys = {"total_steps": 1, "env.copies": 1, "eval.episodes": 1}
    assert train(tmp_path, "maddpg-spread", keys, env=Drift).score < 0


@pytest.mark.parametrize(
    ("env", "keys", "message"),
    [
        (3, {}, "env= takes an env"),
        (Drift(), {"env.kwargs.after": 2}, "made already"),
        (lambda: ONLY, {"env.copies": 1, "eval.episodes": 1}, "a new env on each call"),
        (lambda: ONLY, {"env.copies": 1}, "a new env on each call"),
        (lambda: Drift(), {"cluster.workers": 1}, "Workers cannot import <lambda>"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, env, keys, message):
    with pytest.raises(oarlock.InputError, match=message):
        train(tmp_path, DDPG, keys, env=env)


@pytest.fixture
def run_cell(tmp_path):
    """Runs code in a new kernel, and gives the contents of its outputs by their type."""
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(cwd=tmp_path, stdout=subprocess.DEVNULL)

    def run(code):
        outputs = {}

        def keep(message):
            outputs.setdefault(message["msg_type"], []).append(message["content"])

        client.execute_interactive(code, timeout=120, output_hook=keep, stop_on_error=False)
        return outputs

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_cells_env_is_trained_interrupted_resumed_and_scored_in_a_kernel(run_cell):
    def value(code):
        outputs = run_cell(code)
        assert "error" not in outputs, outputs["error"]
        return outputs["execute_result"][0]["data"]["text/plain"]

    assert value("import sys; sys.prefix") == repr(sys.prefix)
    run_cell(ENV_CELL.replace("PAY", "1"))
    (error,) = run_cell(TRAIN_CELL)["error"]
    assert "step 32: oarlock.resume('run')" in "".join(error["traceback"])

    outputs = run_cell("run = oarlock.resume('run')")
    (bar,), last = outputs["display_data"], outputs["update_display_data"][-1]
    assert '<progress value="32" max="64">' in bar["data"]["text/html"]
    assert '<progress value="64" max="64">' in last["data"]["text/html"]
    assert last["transient"] == bar["transient"]
    assert last["data"]["text/plain"].endswith("eval 5.00  random 5.00")
    assert "This run did not learn" in str(outputs["stream"])  # every step pays 1
    assert value("oarlock.evaluate(run)['measures']") == "{'success_rate': 1.0}"

    run_cell(ENV_CELL.replace("PAY", "2"))
    assert "defined again" in run_cell("old = oarlock.evaluate(run)")["stream"][0]["text"]
    assert value("old['return'], oarlock.evaluate(run, env=Walk)['return']") == "(5.0, 10.0)"
