"""Sweeps and searches, with real processes."""

import json
import shutil

import pytest
from commands import command, refusal, succeed
from resuming import DDPG, cut, outcome

import oarlock
from oarlock.config import files
from oarlock.study import search as searching
from oarlock.study.jobs import plan
from oarlock.study.sweep import parse_seeds


@pytest.fixture
def config(tmp_path):
    keys = files.merge(DDPG, {"total_steps": 150, "env.kwargs.after": 40})
    (tmp_path / "drift.json").write_text(json.dumps(keys))
    return tmp_path / "drift.json"


def test_a_failure_spares_the_rest_and_a_second_sweep_finishes_what_is_missing(config, tmp_path):
    out = tmp_path / "sweep"
    sweep = ["sweep", config, "tau=0.5", "--out", out, "--jobs", 2]
    first = command(*sweep, "--seeds", 1, "--grid", "env.kwargs.fault=nan,none")
    assert (first.status, "1 of 2 runs are finished" in first.out) == (1, True)
    assert "FAILED" in first.errors
    assert "observation holds nan" in first.errors

    done = out / "drift,env.kwargs.fault=none" / "seed0"
    whole = shutil.move(done, tmp_path / "whole")
    cut(whole, done, 100)
    sweep += ["--grid", "env.kwargs.fault=none", "--seeds", "0,7"]
    succeed(*sweep)
    assert outcome(done) == outcome(whole)
    stored = files.read(done.with_name("seed7") / "config.yaml")
    assert (stored["seed"], stored["tau"], stored["threads"]) == (7, 0.5, 1)
    assert command(*sweep).errors == "2 of 2 runs were already finished.\n"
    assert "trained with tau=0.5, not 0.1" in refusal(*sweep, "tau=0.1")
    assert "trained with total_steps=150, not 99" in refusal(*sweep, "total_steps=99")

    older = files.read(done / "config.yaml")
    del older["reward_scale"]  # as if that key had come after the run
    (done / "config.yaml").write_text(files.dump(older))
    keys = {"tau": 0.5, "env.kwargs.fault": "none", "total_steps": 200, "eval.episodes": 9}
    resumed = plan(str(config), keys, done).arguments
    assert resumed[:5] == ["resume", str(done), "total_steps=200", "threads=1", "eval.episodes=9"]


def test_an_edited_env_is_pointed_out_by_resume_and_by_a_repeated_sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = tmp_path / "edited_env.py"
    env.write_text("from probe_envs import Aim\n")
    keys = {"algorithm": "a2c", "env.id": "edited_env.py:Aim", "total_steps": 2, "threads": 1}
    (tmp_path / "my.json").write_text(json.dumps(keys))
    hint = succeed("train", "my.json", "--out", "runs/my/seed0").splitlines()[-1]
    assert "Score over 10 episodes" in succeed(*hint[hint.index(" eval ") :].split())

    sweep = ["sweep", "my.json", "--seeds", 1, "--out", "runs"]
    env.write_bytes(env.read_bytes().replace(b"\n", b"\r\n"))
    result = command(*sweep)
    assert ("edited" in result.errors, "plot runs/my " in result.out) == (False, True)
    env.write_text("from probe_envs import Aim\nREWARD = 2\n")
    assert "edited_env.py has been edited since runs/my/seed0" in refusal(*sweep)
    assert "edited_env.py has been edited" in command("resume", "runs/my/seed0").errors


def test_a_range_is_of_whole_numbers_only_if_its_key_is(config, tmp_path, monkeypatch):
    monkeypatch.setattr(searching, "finish", lambda jobs, _: jobs)  # as if each had failed
    ranges = ["noise.sigma=0..1", "replay.capacity=1e4..1e6", "env.kwargs.after=30..60"]
    (trial,) = searching.search(str(config), {}, ranges, 1, [0], tmp_path / "out", 1)
    assert [type(value) for value in trial.keys.values()] == [float, int, int]
    assert 0 < trial.keys["noise.sigma"] < 1


@pytest.mark.slow
def test_a_search_keeps_its_trials_and_names_the_best(config, tmp_path):
    out = tmp_path / "search"
    search = ["sweep", config, "--out", out, "--seeds", 1, "--jobs", 2]
    search += ["--search", "actor_lr=1e-4..1e-1:log", "--search", "hidden=[4],[5,6]"]
    succeed(*search, "--trials", 1)
    stamp = (out / "trial-000" / "seed0" / "policy.safetensors").stat().st_mtime_ns
    printed = succeed(*search, "--trials", 2)
    runs = [oarlock.Run(path) for path in sorted(out.glob("trial-*/seed0"))]
    keys = [files.read(run.path / "config.yaml") for run in runs]
    assert (runs[0].path / "policy.safetensors").stat().st_mtime_ns == stamp
    assert len({each["actor_lr"] for each in keys}) == 2
    assert all(1e-4 <= each["actor_lr"] <= 0.1 and each["hidden"] in ([4], [5, 6]) for each in keys)
    assert "on seeds that the search did not see" in printed
    assert str(max(runs, key=lambda run: run.score).path.parent) in printed
    assert "another search" in refusal(*search[:-2])


@pytest.mark.parametrize(
    ("text", "seeds"), [("3", [0, 1, 2]), ("3-5", [3, 4, 5]), ("7,", [7]), ("4,0-1", [4, 0, 1])]
)
def test_seeds_are_a_count_or_named(text, seeds):
    assert parse_seeds(text) == seeds


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--grid", "tau=0.1,7"], "tau=7: should be less than or equal to 1"),
        (["--grid", "tua=0.1"], "Did you mean 'tau'"),
        (["--grid", "tau"], "--grid takes KEY=A,B"),
        (["--grid", "tau=0.1,0.1"], "repeats a value"),
        (["--search", "tau=0.1..2.0"], "should be less than or equal to 1"),
        (["--search", "gamma=0..1:log"], "--search gamma=0..1:log"),
        (["--seeds", "0"], "between 1 and"),
        (["seed=1"], "--seeds"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run(config, tmp_path, arguments, message):
    assert message in refusal("sweep", config, *arguments, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
