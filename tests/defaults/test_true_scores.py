"""A score is what the policy gets, and a table pools only like with like."""

import importlib
import json
import sys
from pathlib import Path

import gymnasium
import numpy as np
import paddle
import pytest
from commands import refusal, succeed
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

import oarlock
from oarlock.config.checking import check
from oarlock.envs import make_envs
from oarlock.runs import own_code
from oarlock.sampling import evaluate
from oarlock.study.groups import find_groups
from oarlock.study.table import centre_and_interval, final_scores, interval

TINY = {"algorithm": "a2c", "total_steps": 32, "hidden": [2], "compile": False, "threads": 1}
TINY |= {"eval": {"episodes": 1, "sample": False}}
ENV = """
import gymnasium
from pay import REWARD

def make():
    env = gymnasium.make("CartPole-v1", max_episode_steps=5)
    return gymnasium.wrappers.TransformReward(env, lambda reward: REWARD)
"""


class Corridor(gymnasium.Env):
    """Sutton and Barto's example 13.1. Argmax gets stuck, and the best policy gets -11.7."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.at = self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.at = max(0, self.at + (1 if (action == 1) != (self.at == 1) else -1))
        self.steps += 1
        return np.zeros(1, np.float32), -1.0, self.at == 3, self.steps == 100, {}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(out, keys=(), **options):
    return oarlock.train(
        TINY, {"env.id": "CartPole-v1", **dict(keys)}, out=out, progress=False, **options
    )


def rows():
    return final_scores(find_groups([Path("runs")], [], False), ["eval/return"])


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_the_interval_holds_the_true_mean(seeds):
    low, high = interval(np.random.default_rng(seeds).normal(7, 3, (seeds, 4000)))
    assert 0.93 <= np.mean((low <= 7) & (high >= 7)) <= 0.97


def test_the_interval_is_students():
    margin = 4.302653 * (7 / 3) ** 0.5  # t at two degrees of freedom, and a variance of 7
    assert centre_and_interval([1, 2, 6]) == pytest.approx((3, 3 - margin, 3 + margin))


def test_runs_of_edited_code_stand_apart():
    Path("world.py").write_text(ENV)
    Path("my.yaml").write_text(json.dumps(TINY | {"env": {"id": "world.py:make"}}))
    for seed, reward in enumerate((1, 100)):
        Path("pay.py").write_text(f"REWARD = {reward}")
        oarlock.train("my.yaml", {"seed": seed}, out=f"runs/my/seed{seed}", progress=False)
    assert [(row[0][:7], *row[2:5]) for row in rows()] == [("pay.py=", 1, 32, x) for x in (5, 500)]
    assert "pay.py has been edited" in refusal("sweep", "my.yaml", "--out", "runs")

    oarlock.resume("runs/my/seed0", {"total_steps": 48}, progress=False)
    (change,) = json.loads(Path("runs/my/seed0/run.json").read_text())["changes"]
    assert (change["step"], change["keys"], [*change["code"]]) == (
        32,
        {"total_steps": 32},
        ["pay.py"],
    )


def test_an_extended_run_stands_apart_from_fresh_ones():
    for seed in (0, 1):
        oarlock.resume(train(f"runs/{seed}", {"seed": seed}), {"total_steps": 64}, progress=False)
    train("runs/2", {"seed": 2, "total_steps": 64})
    assert [(row[0], row[2]) for row in rows()] == [("total_steps=32 until step 32", 2), ("A2C", 1)]


def test_a_seed_that_fails_counts_as_it_last_stood():
    def fail(report):
        if report.step > 16:
            raise FloatingPointError("diverged")

    keys = {"total_steps": 48, "eval.every": 16}
    scores = [train("runs/0", keys).score]
    for seed, keys in ((1, keys), (2, keys | {"eval.every": 0})):  # noqa: B020
        with pytest.raises(FloatingPointError):
            train(f"runs/{seed}", keys | {"seed": seed}, callbacks=[fail])
    scores.append(oarlock.Run("runs/1").score)
    (row,) = rows()
    assert row[2:5] == (2, 48, np.mean(scores))
    assert row[-1] == (
        "Seed 1 failed, and counts as it was at step 16. "
        "Seed 2 failed with no score, and is not counted."
    )
    assert "Seed 2 failed" in succeed("plot", "runs", "--out", "curves.svg")


class Year(Corridor):
    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), 1.0, False, self.steps == 10_500, {}


class DeclaredYear(Year):
    max_steps = 10_500


@pytest.mark.parametrize(
    ("env", "options", "score"),
    [
        (lambda: gymnasium.wrappers.TimeLimit(Year(), 10_200), {"frame_stack": 2}, 10_200),
        (Year, {"time_limit": 10_100}, 10_100),
        (DeclaredYear, {}, 10_500),
        (Year, {}, 10_000),
    ],
)
def test_an_episode_lasts_as_long_as_its_env_declares(env, options, score):
    envs = make_envs(env, **options)
    assert evaluate(lambda obs: np.zeros((1, 2), np.float32), envs, 1, 0)["return"] == score


def test_a_game_declares_its_length():
    envs = make_envs("pong")
    envs.close()
    assert envs.episode_limit == 27_000


@pytest.mark.parametrize("algorithm", ["ppo", "mappo", "sac"])
def test_a_stochastic_policy_is_scored_loaded_and_exported_as_it_samples(algorithm):
    keys = {"algorithm": algorithm, "total_steps": 300, "hidden": [4], "eval.episodes": 30}
    run = oarlock.train(keys, env=Corridor, out="run", progress=False)
    assert run.score > -25 and run.metrics[-1]["eval/sampled"]
    scores = [oarlock.evaluate(run, sample=sample) for sample in (None, False)]
    assert scores[0]["return"] > -25 and scores[0]["sampled"] and scores[1]["return"] == -100

    obs = np.zeros((2000, 1), np.float32)
    share = oarlock.load(run).predict(obs).mean()
    assert 0.3 < share < 0.8 and oarlock.load(run, sample=False).predict(obs).std() == 0
    assert "It samples" in succeed("export", run, "--out", "policy")
    exported = paddle.jit.load("policy/agent")(paddle.to_tensor(obs)).numpy()
    assert exported.mean() == pytest.approx(share, abs=0.07)


def test_a_policy_that_gains_nothing_by_sampling_takes_its_best_action():
    keys = {"algorithm": "ppo", "env.id": "oarlock.envs.probes:Reward", "total_steps": 600}
    run = oarlock.train(keys, {"rollout_steps": 50}, out="run", progress=False)
    assert "eval/sampled" not in run.metrics[-1]
    assert oarlock.load(run).predict(0) == oarlock.load(run, seed=5).predict(0)


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="paddle2onnx has no build")
@pytest.mark.parametrize("keys", [{"algorithm": "sac"}, {"algorithm": "ppo", "recurrent": 2}])
def test_continuous_actions_are_sampled_in_onnx_too(keys):
    import onnxruntime

    keys |= {"env.id": "Pendulum-v1", "total_steps": 8, "hidden": [2]}
    run = oarlock.train(keys, {"eval": {"sample": True, "episodes": 1}}, out="run", progress=False)
    succeed("export", run, "--format", "onnx", "--out", "p.onnx")
    session, obs = onnxruntime.InferenceSession("p.onnx"), np.ones((3000, 3), np.float32)
    inputs = {"observation": obs, "state": np.zeros((3000, 2), np.float32)}
    (actions,) = session.run(["action"], {x.name: inputs[x.name] for x in session.get_inputs()})
    expected = oarlock.load(run).predict(obs)
    assert (actions.mean(), actions.std()) == pytest.approx(
        (expected.mean(), expected.std()), abs=0.15
    )


def test_exploration_that_an_export_cannot_repeat_is_refused():
    keys = {"algorithm": "dqn", "env.id": "CartPole-v1", "total_steps": 8, "eval.sample": True}
    run = oarlock.train(keys, out="run", progress=False)
    assert "--no-sample" in refusal("export", run, "--out", "policy")
    succeed("export", run, "--out", "policy", "--no-sample")


@pytest.mark.parametrize("way", ["registered", "class", "function"])
def test_an_edit_is_seen_however_the_env_is_given(way, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    package = f"by_{way}"
    entry = f"{package}.deep:Paid" if way == "registered" else "nothing:Here"
    Path(package).mkdir()
    Path(package, "__init__.py").write_text("")
    Path(package, "deep.py").write_text("PAY = 1\nclass Paid: ...\n")
    module = importlib.import_module(f"{package}.deep")
    monkeypatch.setitem(gymnasium.registry, "Paid-v0", EnvSpec("Paid-v0", entry))
    config = check({"algorithm": "a2c", "env": {"id": "Paid-v0"}, "total_steps": 1})
    config.env._given = {"class": module.Paid, "function": lambda: module.Paid()}.get(way)
    before = own_code.digests(config, [])
    Path(package, "deep.py").write_text("PAY = 2\nclass Paid: ...\n")
    assert own_code.digests(config, []) != before
