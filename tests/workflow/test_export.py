"""Exported policies against ``predict``, in a process that cannot import Oarlock."""

import json
import subprocess
import sys

import gymnasium
import numpy as np
import paddle
import pytest
from commands import refusal, succeed
from gymnasium import spaces
from resuming import COMMON, REPLAY, TESTS, as_a_stranger, train

import oarlock
from oarlock.agents import DDPGAgent
from oarlock.config import files
from oarlock.envs import make_envs
from oarlock.policies.export_graph import RawInput

PROBES, MODELS = TESTS / "probe_envs.py", TESTS / "plain_models.py"
SAC = f"{TESTS.parent / 'examples' / 'custom_algorithm.py'}:SACConfig"
CASES = {
    "ddpg": {"env.id": "Pendulum-v1", **REPLAY},
    "mappo shared": {
        "env": {"id": "simple_adversary", "kwargs": {"continuous_actions": True}},
        "share_actor": True,
    },
    "td3 colour": {"env.id": f"{PROBES}:Spot", **REPLAY},
    "iddpg untidy": {"env.id": f"{PROBES}:Shifts", **REPLAY},
    "td3 far from zero": {"env.id": f"{PROBES}:Aim", **REPLAY},
    "ddpg float64": {"env.id": f"{PROBES}:Fine", **REPLAY},
    "ddpg own model": {"env.id": "Pendulum-v1", "model": f"{MODELS}:PlainModel", **REPLAY},
    "a2c atari": {
        "env": {"id": "pong", "kwargs": {"frame_size": 42}},
        "threads": 1,
        "normalise_features": True,
    },
    "a2c colour": {"env.id": f"{PROBES}:Spot"},
    "ppo box": {"env.id": "Pendulum-v1"},
    "ppo states": {"env.id": "FrozenLake-v1"},
    "sac": {"algorithm": SAC, "env.id": "Pendulum-v1", "warmup_steps": 30},
}
NO_ONNX = sys.version_info >= (3, 13) or sys.platform == "win32"
FORMATS = ["paddle", pytest.param("onnx", marks=pytest.mark.skipif(NO_ONNX, reason="no converter"))]
RUNNER = """
import json, sys
sys.modules["oarlock"] = None
import numpy as np

def load(path):
    if path.endswith(".onnx"):
        import onnxruntime
        session = onnxruntime.InferenceSession(path)
        (only,) = session.get_inputs()
        return lambda x: session.run(None, {only.name: x})[0]
    import paddle
    model = paddle.jit.load(path)
    return lambda x: model(paddle.to_tensor(x)).numpy()

for model, inputs in json.loads(sys.argv[1]):
    run, x = load(model), np.load(inputs)
    np.save(inputs, np.concatenate([run(x[:1]), run(x[1:])]))
"""


def trained(name, folder):
    keys = files.merge(COMMON, {"algorithm": name.split()[0], **CASES[name]})
    return train(
        folder / name, keys, {"total_steps": 60, "eval.max_steps": 2, "eval.sample": False}
    )


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return {name: trained(name, folder) for name in CASES}


def played(run):
    """Real observations, as the env gives them."""
    env = files.read(run.path / "config.yaml")["env"]
    envs = make_envs(env["id"], 1, env["kwargs"], reference=True)
    if not hasattr(envs, "envs"):
        envs.reset(0)
        frames = [envs.step(np.eye(6)[[step % 6]]).obs.values for step in range(40)]
        return list(np.reshape(frames, (-1, 4, 42, 42)))
    seen = [envs.envs[0].reset(seed=seed)[0] for seed in range(1)]
    for seed in range(1, 12):  # a new env each time: some reuse their arrays
        seen.append(
            make_envs(env["id"], 1, env["kwargs"], reference=True).envs[0].reset(seed=seed)[0]
        )
    return seen


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.slow
def test_exported_policies_match_predict_without_oarlock(runs, tmp_path, kind):
    jobs, expected = [], []
    for name, run in runs.items():
        policy, seen = oarlock.load(run, trust=True), played(run)
        codec, out = policy._codec, tmp_path / f"{name}.{kind}"
        lines = succeed("export", run.path, "--format", kind, "--out", out, "--trust").splitlines()
        assert out.is_file() == (kind == "onnx" and not codec.by_name)
        for index, key in enumerate(codec.keys):
            if codec.by_name and key not in seen[0]:
                continue  # it joins later; the export's own check has covered it
            own = [obs[key] if codec.by_name else obs for obs in seen]
            np.save(inputs := tmp_path / f"{len(jobs)}.npy", [*map(RawInput(codec, index).of, own)])
            jobs.append((lines[index].partition(": ")[0], str(inputs)))
            actions = map(policy.predict, seen)
            expected.append([action[key] if codec.by_name else action for action in actions])
    subprocess.run([sys.executable, "-c", RUNNER, json.dumps(jobs)], check=True, cwd=tmp_path)
    assert len(jobs) == 15
    for (model, outputs), actions in zip(jobs, expected, strict=True):
        np.testing.assert_allclose(np.load(outputs), actions, rtol=1e-4, atol=1e-4, err_msg=model)


def test_an_export_that_disagrees_with_predict_is_not_written(tmp_path, monkeypatch):
    run = trained("ddpg", tmp_path)
    predict = DDPGAgent.predict
    monkeypatch.setattr(DDPGAgent, "predict", lambda *arguments: predict(*arguments) + 0.01)
    assert "differs from predict()" in refusal("export", run, "--out", tmp_path / "x")
    assert list(tmp_path.iterdir()) == [run.path]


def test_export_asks_before_running_a_strangers_code(tmp_path):
    own, plain = (trained(name, tmp_path) for name in ("sac", "td3 far from zero"))
    with as_a_stranger():
        assert "--trust" in refusal("export", own, "--out", tmp_path / "x")
        succeed("export", plain, "--out", tmp_path / "x")  # it needs no env


class Panel(gymnasium.Env):
    """A team by position: one agent has a masked choice and two switches, and one has dials."""

    buttons = spaces.Tuple([spaces.Discrete(3, start=4), spaces.MultiBinary(2)])
    dials = spaces.Dict({"a": spaces.Box(0, 10, (1,)), "b": spaces.Box(-9, -8, (2,))})
    action_space = spaces.Tuple([buttons, dials])
    masked = spaces.Dict({"action_mask": spaces.MultiBinary(7), "x": spaces.Box(-1, 1, (1,))})
    observation_space = spaces.Tuple([masked, spaces.Box(-1, 1, (1,))])

    def reset(self, *, seed=None, options=None):
        return ({"x": [0.5], "action_mask": [0, 0, 1, 1, 0, 0, 1]}, [0.5]), {}

    def step(self, action):
        return self.reset()[0], [0.0, 0.0], True, False, {}


@pytest.mark.parametrize("kind", FORMATS)
def test_a_tuple_of_actions_is_one_row_in_the_order_of_its_space(kind, tmp_path):
    keys = files.merge(COMMON, {"algorithm": "iddpg", **REPLAY, "total_steps": 3})
    run, out = train(tmp_path / "run", keys, env=Panel), tmp_path / "out"
    lines = succeed("export", run.path, "--format", kind, "--out", out)
    assert "float32 [batch, 8] to action float32 [batch, 3]" in lines
    if kind == "paddle":
        buttons, dials = (paddle.jit.load(str(out / f"agent_{index}")) for index in (0, 1))
        assert buttons(paddle.to_tensor([[0.5, 0, 0, 1, 1, 0, 0, 1]])).tolist() == [[6, 0, 1]]
        chosen = oarlock.load(run).predict(Panel().reset()[0])[1]
        expected = [[*chosen["a"], *chosen["b"]]]
        np.testing.assert_allclose(dials(paddle.to_tensor([[0.5]])).numpy(), expected, rtol=1e-5)
