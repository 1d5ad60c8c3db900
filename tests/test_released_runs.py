"""Runs that a release stored still load, score, export and resume, as that release recorded.

To store another, add it to RUNS and run this file. What is already stored is never written again.
"""

import contextlib
import json
import random
import shutil
import zlib
from pathlib import Path
from unittest import mock

import oarlock  # before Paddle

# isort: split
import numpy as np
import paddle
import pytest
from commands import succeed

from oarlock.agents import Learner
from oarlock.config import files
from oarlock.config.stored import check_stored
from oarlock.runs.stored_policy import read_policy

FOLDER = Path(__file__).with_name("released_runs")
COMMON = {"total_steps": 60, "env.copies": 2, "hidden": [4], "log.every": 30, "device": "cpu"}
COMMON |= {"threads": 1, "checkpoint.every": 0, "eval.episodes": 2, "eval.max_steps": 12}
REPLAY = {"warmup_steps": 20, "batch_size": 8, "updates_per_step": 0.3, "replay.capacity": 16}
PENDULUM = {"env.id": "Pendulum-v1", "env.kwargs.max_episode_steps": 13}
FRAMES = {"convolutions": [[2, 6, 6], [2, 2, 2]], "rollout_steps": 5}
RUNS = {
    "ddpg": {"algorithm": "ddpg", **PENDULUM, **REPLAY, "noise.kind": "ou"},
    "td3": {"algorithm": "td3", "env.id": "MountainCarContinuous-v0", **REPLAY},
    "iddpg": {"algorithm": "iddpg", "env.id": "simple_adversary", **REPLAY, "share_actor": True},
    "maddpg": {"algorithm": "maddpg", "env.id": "simple_spread", "env.kwargs.N": 2, **REPLAY},
    "matd3": {"algorithm": "matd3", "env.id": "simple_speaker_listener", **REPLAY}
    | {"env.kwargs.continuous_actions": True},
    "a2c": {"algorithm": "a2c", "env.id": "CartPole-v1", "optimizer": "rmsprop"},
    "ppo": {"algorithm": "ppo", **PENDULUM, "rollout_steps": 10, "epochs": 2, "minibatches": 2},
    "image": {"algorithm": "a2c", "env.id": "released_code.py:Spot", **FRAMES}
    | {"optimizer": "muon", "normalise_features": True, "centring_steps": 10},
    "atari": {"algorithm": "ppo", "env.id": "pong", **FRAMES, "epochs": 1, "minibatches": 2}
    | {"env.kwargs": {"frame_size": 36, "frame_stack": 1}, "env.copies": 1, "eval.episodes": 1},
    "prioritised-n-step": {"algorithm": "ddpg", **PENDULUM, **REPLAY}
    | {"replay.prioritised": True, "replay.n_step": 3},
    "own-model": {"algorithm": "ddpg", **PENDULUM, **REPLAY, "model": "released_code.py:Linear"}
    | {"hidden": None},
    "own-algorithm": {"algorithm": "released_sac.py:SACConfig", **PENDULUM}
    | {"warmup_steps": 20, "batch_size": 8, "capacity": 16},
}
# Format 2. These also record where the weights go once they are resumed.
ROLLOUTS = {"rollout_steps": 5, "epochs": 2, "minibatches": 2}
SPREAD = {"env.id": "simple_spread", "env.kwargs.N": 2}
BOARD = {"env.id": "format_2_code.py:Board"}
FORAGING = {"env.id": "Foraging-5x5-2p-1f-v3", "env.kwargs.max_episode_steps": 8}
RUNS |= {
    "sac": {"algorithm": "sac", **PENDULUM, **REPLAY},
    "ippo": {"algorithm": "ippo", **SPREAD, **ROLLOUTS, "recurrent": 2, "eval.sample": True},
    "mappo-warehouse": {"algorithm": "mappo", "env.id": "rware-tiny-2ag-v2", **ROLLOUTS}
    | {"env.kwargs.max_steps": 8, "share_actor": True},
    "mappo-tuple-as-one": {"algorithm": "mappo", "env.id": "format_2_code.py:Cars", **ROLLOUTS},
    "impala-own-convolutions": {"algorithm": "impala", **BOARD, "rollout_steps": 5}
    | {"model": "format_2_code.py:Eyes", "hidden": None},
    "dqn-mask-in-info": {"algorithm": "dqn", "env.id": "format_2_code.py:Cards", **REPLAY}
    | {"env.kwargs.doubled": "no"},
    "iql-default-convolutions": {"algorithm": "iql", **BOARD, **REPLAY},
    "vdn": {"algorithm": "vdn", **SPREAD, **REPLAY, "env.common_reward": "mean"},
    "qmix-foraging": {"algorithm": "qmix", **FORAGING, **REPLAY, "env.common_reward": "sum"}
    | {"mixer_width": 2, "mixer_hidden": 2, "td_lambda": 0.5, "sequence_steps": 4},
}
MASK = "action_mask"
COUNTERS = ("steps", "updates", "added", "new_priority", "frame_count")


def observations(run):
    """By agent, raw rows within the stored spaces, from a rule that no library can change."""
    spaces = json.loads((run / "run.json").read_bytes())["spaces"]
    rows = {}
    for agent in spaces["agents"]:
        space = agent["observation"]
        if space["type"] == "Tuple":  # of Boxes that hold one value each
            space = {"shape": [len(space["spaces"])], "dtype": "float32"}
        shape, dtype = (3, *space["shape"]), space["dtype"]
        wave = np.sin(np.arange(np.prod(shape)) ** 1.1).reshape(shape)
        rows[str(agent["name"])] = (127 + 127 * wave if dtype == "uint8" else wave).astype(dtype)
    return rows, spaces["by_name"]


def actions(run, best):
    (rows, by_name), policy = observations(run), oarlock.load(run, best=best, trust=True)
    each = [{name: values[index] for name, values in rows.items()} for index in range(3)]
    if "0" in rows:  # a team in tuples
        each = [dict(zip(rows, policy.predict([*o.values()]), strict=True)) for o in each]
    else:
        each = [
            policy.predict(o) if by_name else {"agent": policy.predict(o["agent"])} for o in each
        ]
    return {name: np.array([action[name] for action in each]).tolist() for name in rows}


def outputs(run):
    """What the networks give, which a discrete action would hide."""
    rows = [values.reshape(3, -1) for values in observations(run)[0].values()]
    agent = oarlock.load(run, trust=True).agent
    obs, state = agent.obs_tensor(np.concatenate(rows, 1)), agent.initial_state(3)
    with paddle.no_grad():
        if state is None:
            return agent.greedy(obs).tolist()
        return agent.greedy_step(obs, paddle.to_tensor(state))[0].tolist()


def exported(run):
    succeed("export", run, "--out", run / "exported", "--trust")
    width, found = files.read(run / "config.yaml").get("recurrent"), {}
    for name, rows in observations(run)[0].items():
        stem = run / "exported" / f"{'agent_' * name.isdigit()}{name}"
        model = paddle.jit.load(str(stem))
        obs = paddle.to_tensor(rows)
        about = json.loads(stem.with_suffix(".about").read_bytes())["inputs"]
        masks = [paddle.ones([3, about[MASK]["shape"][1]])] if MASK in about else []
        assert bool(masks) == ("mask" in run.name) or run.name == "scratch"
        actions = model(obs, paddle.zeros([3, width]))[0] if width else model(obs, *masks)
        found[name] = actions.tolist()
    return found


def fingerprints(node, path=""):
    """Of all that training changes: arrays, generators and counters. The rest are settings."""
    if isinstance(node, np.ndarray):
        yield path, f"{node.dtype} {node.size} {zlib.crc32(node.tobytes())}"
    elif isinstance(node, dict) and "bit_generator" in node:
        yield path, str(zlib.crc32(json.dumps(node, sort_keys=True).encode()))
    elif isinstance(node, dict | list):
        for key, item in node.items() if isinstance(node, dict) else enumerate(node):
            yield from fingerprints(item, f"{path}/{key}")
    elif path.rpartition("/")[2] in COUNTERS:
        yield path, node


def draws(*_):
    return {"random": random.random(), "numpy": np.random.random()}  # noqa: NPY002


def resumed(run):
    """The state with which a resumed run takes its first step, and the lines that it then logs."""
    state, build, before = {}, Learner.__init__, oarlock.Run(run).metrics

    def build_watched(learner, agent, *arguments, **options):
        build(learner, agent, *arguments, **options)
        learners.append(learner)

    def watch(act):
        def watched(agent, obs, *arguments, **options):
            if options["explore"] and agent.steps == before[-1]["step"] and not state:
                learner = next(each for each in learners if each.agent is agent)
                parts = {"agent": agent.state_dict(), "learner": learner.state_dict()}
                state.update(fingerprints(parts))
                state.update(draws(), obs=obs.values.mean().item())
            return act(agent, obs, *arguments, **options)

        return watched

    learners, kind = [], type(oarlock.load(run, trust=True).agent)
    with (
        mock.patch.object(Learner, "__init__", build_watched),
        mock.patch.object(kind, "act", watch(kind.act)),
    ):
        lines = oarlock.resume(run, {"total_steps": 120}, progress=False, trust=True).metrics
    assert lines[: len(before)] == before
    return state, lines[len(before) :]


def behaviour(run):
    found = {"actions": actions(run, False), "best": actions(run, True), "outputs": outputs(run)}
    found["score"] = json.loads(succeed("eval", run, "--json", "--trust"))
    found["exported"] = exported(run)
    state, lines = resumed(run)
    found["metrics"] = dict.fromkeys(sorted({name for line in lines for name in line}))
    found["counts"] = [{name: line[name] for name in ("step", "updates")} for line in lines]
    found["resumed losses"] = {k: v for k, v in lines[-1].items() if k.endswith("loss")}
    return found | {"restored": state, "resumed outputs": outputs(run)}


def assert_holds(recorded, found, path):
    """``found`` may have more keys, and its floats may round differently."""
    if isinstance(recorded, dict):
        assert not recorded.keys() - found.keys(), path
        for key, item in recorded.items():
            assert_holds(item, found[key], f"{path} {key}")
    elif isinstance(recorded, list):
        for item, other in zip(recorded, found, strict=True):
            assert_holds(item, other, path)
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=1e-4, abs=1e-5), path
    else:
        assert found == recorded, path


@pytest.mark.parametrize("name", RUNS)
def test_it_loads_scores_exports_and_resumes(name, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(FOLDER)  # where the runs' own code lies
    recorded = json.loads((FOLDER / f"{name}.json").read_bytes())
    recorded["restored"].pop("paddle", None)  # most builds cannot restore it, so it is seeded anew
    if np.__version__.startswith("1."):  # envs round differently there, so episodes start afresh
        del recorded["restored"]["obs"]
    assert_holds(recorded, behaviour(shutil.copytree(FOLDER / name, tmp_path / name)), name)
    assert "has been edited" not in caplog.text


@pytest.mark.parametrize("name", ["ppo", "ddpg"])
def test_its_checkpoint_can_play_for_another_run(name):
    (checkpoint,) = (FOLDER / name).glob("checkpoints/step-*")
    config = check_stored(files.read(FOLDER / name / "config.yaml"), [])
    weights = [read_policy(path, config, None).weights for path in (checkpoint, FOLDER / name)]
    np.testing.assert_equal(*weights)


def store(name):
    keys = {key: value for key, value in (COMMON | RUNS[name]).items() if value is not None}
    run = oarlock.train(keys, out=name, progress=False, callbacks=[draws]).path  # moves them on
    # Drop what is large, and what names the machine.
    for folder in (run / "tensorboard", *sorted(run.glob("checkpoints/step-*"))[:-1]):
        shutil.rmtree(folder)
    for file in ("curve.png", ".lock"):
        (run / file).unlink(missing_ok=True)
    about = json.loads((run / "run.json").read_bytes())
    about["code_folders"] = ["/a/folder/that/is/gone" for _ in about["code_folders"]]
    (run / "run.json").write_text(json.dumps(about, indent=1) + "\n")
    recorded = behaviour(shutil.copytree(run, Path("scratch")))
    shutil.rmtree("scratch")
    Path(f"{name}.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    with contextlib.chdir(FOLDER):
        for name in RUNS:
            if not Path(name).exists():
                store(name)
