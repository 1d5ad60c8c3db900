"""A run that is cut and resumed ends bit for bit where it would have ended."""

import json
import shutil
import subprocess
import sys
import tracemalloc
from itertools import product

import numpy as np
import pytest
from resuming import COMMON, DDPG, DRIFT, REPLAY, TESTS, cut, outcome, train

import oarlock
from oarlock.config import files
from oarlock.replay import ReplayBuffer
from oarlock.runs import journal, storage

TENNIS = TESTS.parent / "examples" / "tennis_env.py"
RICH = {"replay": {"prioritised": True, "n_step": 3}, "noise.kind": "ou"}
CASES = {
    "ddpg": {"env.id": DRIFT, **REPLAY, **RICH, "actor_lr": {"start": 0.01, "end": 0}},
    "td3": {"env.id": DRIFT, "env.kwargs.chance": "global", **REPLAY, "policy_freq": 5},
    "iddpg": {"env.id": f"{TESTS / 'probe_envs.py'}:Shifts", **REPLAY, **RICH},
    "maddpg": {"env.id": "simple_speaker_listener", **REPLAY},
    "matd3": {"env.id": f"{TENNIS}:Tennis", **REPLAY, **RICH},
    "a2c": {"env.id": "CartPole-v1", "rollout_steps": 4},
    "ppo": {"env.id": "Pendulum-v1", "rollout_steps": 8, "epochs": 2},
    "maddpg on mpe2": {"env.id": "simple_line", **REPLAY},
    "a2c on frames": {
        "env.id": f"{TESTS / 'probe_envs.py'}:Spot",
        "rollout_steps": 4,
        "centring_steps": 20,
    },
    "ddpg with dropout": {
        "env.id": DRIFT,
        "model": f"{TESTS / 'plain_models.py'}:NormalisedModel",
        **REPLAY,
    },
}

RESUME = """
import sys, oarlock, oarlock.training.trainer
oarlock.training.trainer.draw_curve = lambda *given: given[-1].touch()
for run in sys.argv[1:]:
    oarlock.resume(run, progress=False)
"""


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """Every case, whole and cut. One new process resumes them all, last case first."""
    folder, pairs = tmp_path_factory.mktemp("resume"), {}
    for name, keys in CASES.items():
        keys = files.merge(COMMON, {"algorithm": name.split()[0], **keys})
        whole = train(folder / name, keys)
        pairs[name] = whole, cut(whole, folder / f"moved {name}", 200)
    moved = [moved for _, moved in reversed(pairs.values())]
    done = subprocess.run([sys.executable, "-c", RESUME, *moved], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "afresh" not in done.stderr
    return pairs


@pytest.mark.filterwarnings("ignore:When training")
@pytest.mark.parametrize("name", CASES)
def test_a_new_process_resumes_exactly_in_mid_episode(resumed, name):
    whole, moved = resumed[name]
    assert outcome(moved) == outcome(whole)
    state = storage.read_state(sorted((whole.path / "checkpoints").glob("step-*"))[2])
    assert state["learner"]["updates"] > 0
    if "replay" in state["learner"]:
        assert state["learner"]["replay"]["added"] > state["learner"]["replay"]["capacity"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return train(tmp_path_factory.mktemp("whole"))


@pytest.mark.parametrize(
    ("step", "lines_lost"), [(-1, True), *product([0, 72, 210, 300], [False, True])]
)
def test_each_checkpoint_leads_to_the_same_end(whole, tmp_path, step, lines_lost):
    moved = cut(whole, tmp_path / "run", step)
    if lines_lost:  # killed between the checkpoint and its evaluation
        lines = [json.dumps(line) + "\n" for line in whole.metrics if line["step"] < step]
        (moved / "metrics.jsonl").write_text("".join(lines))
    assert outcome(oarlock.resume(moved, progress=False)) == outcome(whole)
    (events,) = (moved / "tensorboard").iterdir()
    assert events.read_bytes().count(b"updates") == len(whole.metrics)


@pytest.mark.parametrize("replay", [{"capacity": 50}, {"capacity": 999, "prioritised": True}])
def test_extending_a_run_gives_the_longer_run(tmp_path, replay):
    keys = files.merge(DDPG, {"replay": {**replay, "beta": 0.5}})
    keys |= {"actor_lr": 1e-3, "critic_lr": 1e-3}  # a rate that falls would fall more slowly
    short = train(tmp_path / "short", keys, {"total_steps": 120})
    first_lines = short.metrics
    oarlock.resume(short, {"total_steps": 300}, progress=False)
    assert outcome(short)[1] == outcome(train(tmp_path / "long", keys))[1]
    assert short.metrics[: len(first_lines)] == first_lines
    assert files.read(short.path / "config.yaml")["total_steps"] == 300


def test_schedules_stretch_and_changed_settings_apply(tmp_path):
    run = train(tmp_path, changes={"total_steps": 120, "actor_lr": {"start": 0.01, "end": 0}})
    seen = {}

    def look(report):
        algorithm = report.agent.alg
        seen[report.step] = algorithm.actor_optimizer.learning_rate, algorithm.tau

    oarlock.resume(run, {"total_steps": 480, "tau": 0.5}, progress=False, callbacks=[look])
    assert seen[240] == pytest.approx((0.01 * (1 - 237 / 480), 0.5))  # where its rollout began


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidden": [9]}, r"hidden cannot change.*it is \[8\], not \[9\].*actor_lr"),
        ({"seed": 1}, "seed cannot change"),
        ({"env.copies": 4}, "env.copies cannot change"),
        ({"env.kwargs.chance": "global"}, "env.kwargs.chance cannot change"),
        ({"total_steps": 100}, "total_steps=100 is below the run's current step, 300"),
    ],
)
def test_a_change_that_cannot_apply_is_refused(whole, change, message):
    before = {path: path.read_bytes() for path in whole.path.rglob("[!.]*.*")}
    with pytest.raises(oarlock.InputError, match=message):
        oarlock.resume(whole, change)
    assert before == {path: path.read_bytes() for path in whole.path.rglob("[!.]*.*")}


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        (files.merge(DDPG, {"env.kwargs.chance": "entropy"}), "the same seed and actions"),
        (
            files.merge(COMMON, {"algorithm": "a2c", "env.id": "pong", "eval.max_steps": 2})
            | {"env.kwargs.frame_size": 12, "threads": 1, "rollout_steps": 4},
            "ale-py's vector env cannot save",
        ),
    ],
)
@pytest.mark.quick("keys0-*")
def test_where_episodes_cannot_go_on_the_learner_does_and_says_so(tmp_path, caplog, keys, reason):
    run = train(tmp_path / "run", keys, {"total_steps": 132})
    policy = (run.path / "policy.safetensors").read_bytes()
    assert (oarlock.resume(run, progress=False).path / "policy.safetensors").read_bytes() == policy
    assert f"episodes start afresh: {reason}" in caplog.text
    assert oarlock.resume(run, {"total_steps": 180}, progress=False).metrics[-1]["step"] == 180


def test_the_best_policy_is_that_of_the_best_evaluation(tmp_path):
    weights, scores = {}, iter([1.0, 5.0, 2.0])

    def rig(report):
        if "eval/return" in report.metrics:
            report.metrics["eval/return"] = score = next(scores)
            weights[score] = report.agent.get_weights()

    run = train(tmp_path, callbacks=[rig])
    np.testing.assert_equal(oarlock.load(run, best=True).agent.get_weights(), weights[5])
    np.testing.assert_equal(oarlock.load(run).agent.get_weights(), weights[2])


def test_rows_written_between_checkpoints_come_back_and_a_failure_there_ends_the_run(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 300)
    whole = train(tmp_path / "whole")
    assert len(list(whole.path.glob("checkpoints/replay/*"))) > 20
    moved = cut(whole, tmp_path / "moved", 200)

    with monkeypatch.context() as patch, pytest.raises(FileNotFoundError):
        patch.setattr(journal.Journal, "_write", lambda *_: (tmp_path / "absent").read_text())
        oarlock.resume(moved, progress=False)
    assert outcome(oarlock.resume(moved, progress=False)) == outcome(whole)


def test_saving_a_replay_writes_each_row_once_and_holds_few_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 2**16)
    replay, rng = ReplayBuffer(4000), np.random.default_rng(0)
    written, rows = journal.Journal(tmp_path, replay), 0
    for _ in range(3):
        replay.add(*rng.random((5, 2500, 50), np.float32))
        before = set(written.segments)
        tracemalloc.start()
        written.write_all()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 4000 * 1000 / 10
        rows += sum(each.stop - each.first for each in set(written.segments) - before)
    written.prune([])
    assert rows == 7500
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 1.1 * 4000 * 1000

    back = ReplayBuffer(4000)
    journal.Journal(tmp_path, back).refill(written.segments)
    np.testing.assert_equal((back.added, back.fields), (replay.added, replay.fields))


@pytest.mark.parametrize("stored", sorted((TESTS / "stored_runs").glob("*/")), ids=lambda p: p.name)
def test_a_run_of_each_format_version_opens_and_goes_on(stored, tmp_path, caplog):
    run = oarlock.Run(shutil.copytree(stored, tmp_path / "run"))
    expected, lines = json.loads(stored.with_suffix(".json").read_text()), run.metrics
    actions = oarlock.load(run).agent.predict(np.array(expected["obs"]))
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)
    oarlock.resume(run, {"total_steps": expected["later"]["step"]}, progress=False)
    assert run.metrics[: len(lines)] == lines
    assert "afresh" not in caplog.text
    for name, value in expected["later"].items():  # another CPU may round differently
        assert run.metrics[-1][name] == pytest.approx(value, rel=1e-3)


def test_every_format_version_has_a_stored_run():
    versions = {path.name.split("-")[1] for path in (TESTS / "stored_runs").glob("format-*/")}
    assert versions == {str(version + 1) for version in range(storage.FORMAT_VERSION)}
