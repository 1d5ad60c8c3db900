"""eval.kwargs, eval.stop_at, log.info, env.schedule, and arrays among the env's options."""

import numpy as np
import pandas as pd
import pytest
from commands import refusal, succeed
from resuming import TESTS, cut, outcome, train

import oarlock
from oarlock.config.stored_arrays import with_arrays_loaded, with_arrays_stored

KEYS = {"algorithm": "td3", "env.id": f"{TESTS / 'goal_envs.py'}:Wage", "hidden": [4]}
KEYS |= {"total_steps": 40, "warmup_steps": 30, "batch_size": 4, "log.every": 10}
KEYS |= {"eval.every": 20, "eval.episodes": 1, "checkpoint.every": 12, "checkpoint.keep": 9}


def series(run, name):
    return [line[name] for line in run.metrics if name in line]


def test_every_score_is_of_the_env_with_eval_kwargs(tmp_path):
    run = train(tmp_path, KEYS | {"env.kwargs.wage": 2, "eval.kwargs.wage": 3})
    assert {*series(run, "train/return")} == {10} and {*series(run, "eval/return")} == {15}
    assert oarlock.evaluate(run)["return"] == 15
    assert oarlock.evaluate(run, env_kwargs={"wage": 4})["return"] == 20
    assert "its best policy was chosen by it" in refusal("resume", run, "eval.kwargs.wage=9")


@pytest.mark.parametrize(("target", "last"), [(5, 20), (5.1, 40)])
def test_training_stops_at_a_score(target, last, tmp_path):
    run = train(tmp_path, KEYS | {"eval.stop_at": target})
    assert run.metrics[-1]["step"] == last and run.score == 5


def test_keys_of_the_info_are_means_over_the_steps_that_have_them(tmp_path, caplog):
    run = train(tmp_path, KEYS | {"log.info": ["parts.time", "last", "name"], "env.copies": 2})
    assert series(run, "train/info/parts.time") == [3] * 4
    assert series(run, "train/info/last") == [7] * 4
    assert "never gave a number 'name'" in caplog.text


@pytest.mark.parametrize("keys", [{}, {"env.processes": 1}, {"env.single_instance": True}])
@pytest.mark.quick("keys[02]")
def test_a_curriculum_moves_between_episodes_and_resumes_exactly(keys, tmp_path, caplog):
    schedule = {"wage": {"start": -10.0, "end": 30}, "crates": {"start": 0, "end": 4}}
    run = train(tmp_path / "run", KEYS | keys | {"env.schedule": schedule, "log.info": "crates"})
    began = np.array([0, 4, 9, 14, 19, 24, 29, 34])  # the step before each episode's first
    assert series(run, "train/return") == (5 * (began - 10)).reshape(4, 2).mean(axis=1).tolist()
    assert series(run, "train/info/crates") == [0, 1, 2, 3]
    assert series(run, "eval/return") == [150, 150]
    again = oarlock.resume(cut(run.path, tmp_path / "again", 12), progress=False)
    assert outcome(again) == outcome(run) and not caplog.text


def test_a_curriculum_of_no_attribute_is_refused(tmp_path):
    with pytest.raises(oarlock.InputError, match=r"no attribute 'wages'.*'wage'"):
        train(tmp_path / "run", KEYS | {"env.schedule.wages": 1})
    assert not (tmp_path / "run").exists()


DAYS = pd.date_range("2024-03-30", periods=3, tz="Europe/Berlin", name="day")
TABLE = pd.DataFrame({"price": [0.1, np.nan, 1 / 3], "site": ["a", None, "c"], 7: [1, 2, 3]}, DAYS)


@pytest.mark.parametrize(
    "value",
    [TABLE, TABLE.reset_index(), TABLE["price"], TABLE.astype({"site": "category"}), np.eye(2)],
)
def test_an_array_or_a_table_comes_back_the_same(value):
    stored = with_arrays_stored({"kwargs": {"x": [value]}})
    assert stored == with_arrays_stored({"kwargs": {"x": [value.copy()]}})
    (back,) = with_arrays_loaded(stored["kwargs"])["x"]
    assert type(back) is type(value)
    assert (back == value).all() if type(value) is np.ndarray else back.equals(value)


def test_a_run_keeps_its_tables(tmp_path):
    keys = {"env.kwargs.table": pd.DataFrame({"a": [2.0]}), "eval.kwargs.table": np.full((1, 1), 3)}
    run = train(tmp_path / "run", KEYS, keys)
    moved = run.path.rename(tmp_path / "moved")
    succeed("resume", moved, "total_steps=50")
    succeed("train", moved / "config.yaml", "--out", tmp_path / "new")
    for each in map(oarlock.Run, (moved, tmp_path / "new")):
        assert (series(each, "train/return")[-1], oarlock.evaluate(each)["return"]) == (10, 15)
    with pytest.raises(oarlock.InputError, match=r"env\.kwargs\.table cannot be stored"):
        train(tmp_path / "other", KEYS, {"env.kwargs.table": np.array([{}])})
