"""What a run leaves behind, and that the seed alone decides it."""

import json
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from probe_envs import Endless
from safetensors.numpy import load_file

import oarlock
from oarlock.config import files
from oarlock.envs import GymnasiumBatch
from oarlock.sampling import evaluate

SMALL = {
    "total_steps": 1200,
    "env.copies": 10,
    "warmup_steps": 500,
    "updates_per_step": 0.01,
    "checkpoint.every": 120,
    "eval": {"episodes": 2, "every": 0},
}


def train(out, config="maddpg-spread", **keys):
    return oarlock.train(config, files.merge(SMALL, keys), out=out, progress=False)


def same_weights(first, second):
    one, other = (load_file(Path(run) / "policy.safetensors") for run in (first, second))
    return all(np.array_equal(one[name], other[name]) for name in one)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"))


def test_the_folder_holds_what_the_manual_says(run):
    assert {path.name for path in run.path.glob("[!.]*")} == {
        *("config.yaml", "run.json", "metrics.jsonl", "tensorboard", "curve.png"),
        *("policy.safetensors", "best.safetensors", "checkpoints"),
    }
    steps = [line["step"] for line in run.metrics]
    assert steps == sorted(set(steps))
    assert (steps[-1], run.metrics[-1]["updates"]) == (1200, 7)
    about = json.loads((run.path / "run.json").read_text())
    assert (about["format_version"], about["code_folders"]) == (3, [])
    assert about["versions"]["mpe2"]
    stored = files.read(run.path / "config.yaml")
    assert (stored["threads"], stored["log"]["every"]) == (1, 12)
    assert stored["device"] != "auto"
    checkpoints = sorted(path.name for path in (run.path / "checkpoints").iterdir())
    assert checkpoints == ["replay", *(f"step-{step:012d}" for step in (960, 1080, 1200))]
    assert b"eval/return" in next((run.path / "tensorboard").iterdir()).read_bytes()


def test_the_seed_decides_the_weights_and_watching_does_not(run, tmp_path):
    watched = {"eval.every": 300, "log.every": 0, "checkpoint.every": 500}
    assert same_weights(run, train(tmp_path / "watched", **watched))
    assert same_weights(run, oarlock.train(run.path / "config.yaml", out=tmp_path / "again"))
    assert not same_weights(run, train(tmp_path / "other", seed=1))


def test_a_moved_run_acts_in_mpe2s_own_terms(run, tmp_path):
    from mpe2.all_modules import mpe_environments

    policy = oarlock.load(shutil.copytree(run, tmp_path / "moved"))
    module = next(module for name, module in mpe_environments.items() if "spread" in name)
    env = module.parallel_env(continuous_actions=True)
    actions = policy.predict(env.reset(seed=0)[0])
    assert list(actions) == env.agents
    assert all(env.action_space(agent).contains(action) for agent, action in actions.items())


def test_a_run_is_never_overwritten(run, tmp_path, monkeypatch):
    before = (run.path / "metrics.jsonl").read_bytes()
    with pytest.raises(oarlock.InputError, match=r"never overwritten.*oarlock resume"):
        train(run.path)
    assert (run.path / "metrics.jsonl").read_bytes() == before
    monkeypatch.chdir(tmp_path)
    names = [train(None, total_steps=10).path.as_posix() for _ in range(2)]
    assert names == ["runs/maddpg-spread-seed0", "runs/maddpg-spread-seed0-2"]


def test_a_run_shorter_than_its_warm_up_is_valid_and_says_so(tmp_path, caplog):
    run = train(tmp_path, "ddpg-pendulum", total_steps=95)
    assert "before warm-up did" in caplog.text
    assert (run.metrics[-1]["step"], run.metrics[-1]["updates"]) == (100, 0)
    actions = oarlock.load(run).predict(np.zeros((4, 3)))
    assert (actions.shape, actions.dtype) == ((4, 1), np.float32)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("policy.safetensors", "half a file", "policy.safetensors is missing or damaged"),
        ("run.json", '{"format_version": 99}', "newer Oarlock"),
        ("run.json", "[", "run.json is missing or damaged"),
        ("config.yaml", "algorithm: stranger.py:Config", "would use stranger.py:Config"),
    ],
)
def test_a_damaged_or_untrusted_run_is_refused(run, tmp_path, name, content, message):
    copied = Path(shutil.copytree(run, tmp_path / "copy"))
    (copied / name).write_text(content)
    with pytest.raises(oarlock.InputError, match=message):
        oarlock.load(copied)


def idle(obs):
    return np.zeros((len(obs.values), 1), np.float32)


def test_evaluation_does_not_favour_short_episodes():
    limits = iter([1, 10])
    envs = GymnasiumBatch(lambda: gymnasium.wrappers.TimeLimit(Endless(), next(limits)), 2)
    score = evaluate(idle, envs, episodes=5, seed=0)
    assert score["return"] == score["episode_length"] == pytest.approx((3 * 1 + 2 * 10) / 5)


def test_evaluation_ends_on_an_env_that_does_not(caplog):
    assert evaluate(idle, GymnasiumBatch(Endless, 2), 5, seed=0, max_steps=7)["return"] == 7
    assert "cut at eval.max_steps=7" in caplog.text


def test_an_episode_that_ends_at_the_limit_was_not_cut(caplog):
    envs = GymnasiumBatch(lambda: gymnasium.wrappers.TimeLimit(Endless(), 7), 2)
    assert evaluate(idle, envs, 3, seed=0, max_steps=7)["return"] == 7
    assert not caplog.text


def test_a_metric_that_json_cannot_hold_is_left_out(tmp_path):
    def add(report):
        report.metrics.update({"mine/nan": np.nan, "mine/inf": -np.inf, "mine/one": 1.0})

    keys = files.merge(SMALL, {"total_steps": 50})
    run = oarlock.train("maddpg-spread", keys, out=tmp_path, progress=False, callbacks=[add])
    assert [name for name in run.metrics[-1] if name.startswith("mine")] == ["mine/one"]


@pytest.mark.slow
def test_pong_learns_the_same_weights_on_one_thread_and_on_two(tmp_path):
    keys = {"total_steps": 192, "env.copies": 2, "centring_steps": 64}
    keys |= {"eval.episodes": 1, "eval.max_steps": 1}
    runs = [oarlock.train("a2c-pong", keys | {"threads": n}, out=tmp_path / f"{n}") for n in (1, 2)]
    one, two = (oarlock.load(run).agent.get_weights() for run in runs)
    assert runs[0].metrics[-1]["updates"] == 2
    np.testing.assert_equal(one, two)
