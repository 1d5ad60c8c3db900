"""A stored run that lacks a key goes on as ``when_absent`` says; a new one takes the default."""

import shutil
from pathlib import Path

import pytest

import oarlock
from oarlock.config import Config, files
from oarlock.errors import InputError
from oarlock.recipes.a2c import A2CConfig
from oarlock.runs import storage
from oarlock.runs.sources import read_source
from oarlock.runs.stored_config import read_config
from oarlock.study.groups import _keys_of
from oarlock.study.jobs import plan
from oarlock.training.validating import validated

RELEASED = Path(__file__).parents[1] / "released_runs" / "a2c"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """It is older than both keys."""
    monkeypatch.setattr(Config, "when_absent", {"eval.sample": True, "compile": True})
    monkeypatch.setattr(A2CConfig, "when_absent", {"compile": False, "seed": 9})
    return oarlock.Run(shutil.copytree(RELEASED, tmp_path / "run"))


def test_each_reader_of_a_stored_run_fills_them_in(run):
    own_file = read_source(run.path / "config.yaml")
    for keys in (
        read_config(run, trusted=False, needs_env=True).model_dump(),
        validated(own_file, None).model_dump(),
        _keys_of(run),
    ):
        assert (keys["eval"]["sample"], keys["compile"], keys["seed"]) == (True, False, 0)
    assert validated(own_file, {"Compile": True}).compile is True
    new = validated(read_source(own_file.keys), None)
    assert (new.eval.sample, new.compile) == (None, "auto")


def test_resuming_stores_them(run):
    oarlock.resume(run, {"total_steps": 70}, progress=False)
    state = storage.read_state(max(run.path.glob("checkpoints/step-*")))
    for keys in (files.read(run.path / "config.yaml"), files.parse(state["config"])):
        assert (keys["eval"]["sample"], keys["compile"]) == (True, False)


def test_a_sweep_goes_on_with_them_unless_told_otherwise(run, tmp_path):
    config = str(shutil.copy(run.path / "config.yaml", tmp_path / "mine.yaml"))
    assert plan(config, {"total_steps": 99}, run.path).arguments[0] == "resume"
    with pytest.raises(InputError, match=r"trained with eval\.sample=True, not False"):
        plan(config, {"eval.sample": False}, run.path)
