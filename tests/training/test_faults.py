"""Signals, full disks, damaged files, rivals, and numbers that go wrong in mid-run."""

import errno
import json
import os
import pathlib
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from resuming import DDPG, cut, outcome, train

import oarlock
from oarlock.config import files
from oarlock.runs import checkpoints


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return train(tmp_path_factory.mktemp("whole"), changes={"env.kwargs.after": 57})


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL, and no fork")
@pytest.mark.parametrize(
    ("signals", "saved"),
    [("SIGINT", 171), ("SIGTERM", 171), ("SIGINT SIGINT", 141), ("SIGKILL", 141)],
)
@pytest.mark.quick("SIGINT-*", "SIGKILL-*")
def test_a_signal_loses_nothing(tmp_path, signals, saved):
    keys = files.merge(DDPG, {"env.kwargs.after": 171, "env.copies": 1, "checkpoint.every": 47})
    (tmp_path / "config.json").write_text(json.dumps(keys))
    done = subprocess.run(
        [sys.executable, "-m", "oarlock", "train", "config.json", "--out", "run"],
        cwd=tmp_path,
        env=os.environ | {"DRIFT_SIGNALS": signals},
        capture_output=True,
        text=True,
    )
    assert done.returncode == (-9 if signals == "SIGKILL" else 1)
    assert "Traceback" not in done.stderr
    assert ("To go on from step 171: oarlock resume run" in done.stderr) == (saved == 171)
    assert max(checkpoints.stored(tmp_path / "run" / "checkpoints")) == saved
    resumed = oarlock.resume(tmp_path / "run", progress=False)
    assert outcome(resumed) == outcome(train(tmp_path / "whole", keys))


@pytest.mark.parametrize("writes", range(11, 20))
@pytest.mark.quick("1[258]")
def test_a_full_disk_leaves_the_last_checkpoint_whole(whole, tmp_path, monkeypatch, writes):
    allowed, real = iter(range(writes)), pathlib.Path.open

    def open_until_full(path, mode="r", *arguments, **options):
        file = real(path, mode, *arguments, **options)
        if mode in ("wb", "a") and next(allowed, None) is None:
            with file:
                file.write(b"half" if "b" in mode else '{"st')
            raise OSError(errno.ENOSPC, "No space left on device")
        return file

    with monkeypatch.context() as patch, pytest.raises(OSError) as caught:
        patch.setattr(pathlib.Path, "open", open_until_full)
        train(tmp_path, changes={"env.kwargs.after": 57})
    assert "oarlock resume" in caught.value.__notes__[0]
    assert not list(tmp_path.rglob("*.partial"))
    oarlock.load(tmp_path)
    assert outcome(oarlock.resume(tmp_path, progress=False)) == outcome(whole)


def test_resuming_clears_what_a_kill_left_half_written(whole, tmp_path):
    run = cut(whole, tmp_path / "run", 300)
    (run / ".best.safetensors.partial").write_text("half")
    (run / "checkpoints" / ".partial").mkdir()
    assert outcome(oarlock.resume(run, progress=False)) == outcome(whole)
    assert not list(run.rglob("*.partial"))


def damage(path, how, where):
    content = bytearray(path.read_bytes())
    place = int(where * (len(content) - 2))
    if how == "flip":
        content[place] ^= 1
    path.write_bytes({"cut": content[:place], "zero": bytes(len(content))}.get(how, content))
    if how == "remove":
        path.unlink()


@pytest.mark.parametrize("name", ["state.json", "arrays.safetensors", "rows"])
def test_the_checkpoint_before_a_damaged_one_is_used(whole, tmp_path, caplog, name):
    run = cut(whole, tmp_path / "run", 210)
    folder = run / "checkpoints"
    path = folder / "step-000000000210" / name
    damage(next(folder.glob("replay/rows-*160-*")) if name == "rows" else path, "flip", 0.9)
    assert outcome(oarlock.resume(run, progress=False)) == outcome(whole)
    assert "damaged" in caplog.text
    assert "Going back to the checkpoint of step 141" in caplog.text


def test_a_run_goes_on_without_its_replay_if_that_is_all_lost(whole, tmp_path, caplog):
    run = cut(whole, tmp_path / "run", 210)
    shutil.rmtree(run / "checkpoints" / "step-000000000000")
    shutil.rmtree(run / "checkpoints" / "replay")
    assert oarlock.resume(run, progress=False).metrics[-1]["updates"] == 81
    assert "without the rows that are lost" in caplog.text


@settings(max_examples=150)
@given(
    st.sampled_from(["state.json", "arrays.safetensors"]),
    st.sampled_from(["flip", "flip", "cut", "zero", "remove"]),
    st.floats(0, 1),
)
def test_any_damage_to_a_checkpoint_is_noticed(whole, tmp_path_factory, name, how, where):
    folder = tmp_path_factory.mktemp("checkpoints")
    first = whole.path / "checkpoints" / "step-000000000000"
    damage(shutil.copytree(first, folder / first.name) / name, how, where)
    try:
        state = checkpoints.latest(folder).state
    except oarlock.InputError as error:
        assert name in str(error)
    else:  # the bit was in the file's own notes, which the checkpoint does not rely on
        np.testing.assert_equal(state, checkpoints.storage.read_state(first))


@settings(max_examples=60)
@given(
    st.sampled_from(["run.json", "config.yaml", "policy.safetensors", "metrics.jsonl"]),
    st.sampled_from(["flip", "flip", "cut", "zero", "remove"]),
    st.floats(0, 1),
)
def test_a_damaged_run_opens_or_gives_a_clear_error(whole, tmp_path_factory, name, how, where):
    run = tmp_path_factory.mktemp("run")
    for path in whole.path.glob("[!.]*.*"):
        shutil.copy(path, run)
    damage(run / name, how, where)
    try:
        weights = oarlock.load(run).agent.get_weights()
    except oarlock.InputError as error:
        assert len(str(error)) > 15
    else:
        np.testing.assert_equal(weights, oarlock.load(whole).agent.get_weights())
        assert len(oarlock.Run(run).metrics) <= len(whole.metrics)


def test_two_processes_cannot_write_one_run(tmp_path):
    answers = []

    def rival(report):
        command = [sys.executable, "-m", "oarlock", "resume", tmp_path]
        answers.append(subprocess.run(command, capture_output=True, text=True))
        report.stop()

    train(tmp_path, callbacks=[rival])
    assert answers[0].returncode == 2
    assert "Another process is training" in answers[0].stderr


def test_a_folder_left_by_a_kill_before_the_run_began_can_be_used(tmp_path):
    (tmp_path / ".lock").touch()
    (tmp_path / "run.json").write_text("{}")
    assert train(tmp_path, changes={"total_steps": 3}).metrics[-1]["step"] == 3


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan", "At step 171. Env .*Drift: agent 'agent': observation holds nan"),
        ("inf", "At step 171. Env .*Drift: agent 'agent': reward is inf"),
        ("shape", r"At step 171. Env .*Drift: agent 'agent': observation .*\(1,\)"),
    ],
)
def test_a_fault_of_the_env_stops_the_run_before_it_is_stored(tmp_path, fault, message):
    with pytest.raises(oarlock.InputError, match=message):
        train(tmp_path, changes={"env.kwargs": {"fault": fault, "after": 57}, "eval.every": 0})
    assert checkpoints.latest(tmp_path / "checkpoints").step == 141


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(tmp_path):
    keys = {"env.kwargs": {"fault": "huge", "after": 57}, "normalise_rewards": False}
    with pytest.raises(FloatingPointError, match="The critic loss became inf"):
        train(tmp_path, changes=keys | {"eval.every": 0})
    assert checkpoints.latest(tmp_path / "checkpoints").step == 141
    assert all(np.isfinite(x).all() for x in oarlock.load(tmp_path).agent.get_weights().values())
