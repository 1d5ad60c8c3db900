"""No command overwrites or drops what a user made."""

import json
import shutil

import numpy as np
import pytest
from commands import refusal, succeed
from hypothesis import given, settings
from hypothesis import strategies as st
from resuming import cut, outcome, train

import oarlock
from oarlock.envs import ActionShape, Team
from oarlock.recipes.ddpg import DDPGConfig
from oarlock.replay import PrioritisedReplayBuffer, ReplayBuffer


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(tmp_path_factory.mktemp("trained") / "run").path


@pytest.fixture
def run(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(trained, tmp_path / "run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_without_checkpoints_is_refused_and_left_alone(run):
    shutil.rmtree(run / "checkpoints")
    before = contents(run)
    assert "init.policy=" in refusal("resume", run, "total_steps=600")
    assert contents(run) == before


def test_going_back_to_an_earlier_checkpoint_keeps_the_later_policy(run, trained):
    for path in sorted(run.glob("checkpoints/step-*"))[2:]:
        shutil.rmtree(path)
    oarlock.resume(run, progress=False, callbacks=[lambda report: report.stop()])
    for name in ("policy.safetensors", "metrics.jsonl"):
        assert (run / "replaced/1" / name).read_bytes() == (trained / name).read_bytes()


def test_resuming_leaves_comments_and_other_events(run):
    config, events = run / "config.yaml", run / "tensorboard/events.out.tfevents.1.mine"
    config.write_text(config.read_text() + "# the good one\n")
    events.write_text("mine")
    succeed("resume", run)
    assert "# the good one" in config.read_text() and events.read_text() == "mine"
    assert len(list(events.parent.iterdir())) == 2


def test_a_run_is_finished_by_its_metrics_and_not_by_a_picture(run, tmp_path):
    (run / "curve.png").unlink()
    killed = shutil.copytree(run, tmp_path / "killed")
    lines = (killed / "metrics.jsonl").read_text().splitlines(keepends=True)
    (killed / "metrics.jsonl").write_text("".join(lines[:2]))
    (killed / "curve.png").touch()
    states = [each["state"] for each in json.loads(succeed("status", run, killed, "--json"))]
    assert states == ["done", "stopped"]


def test_an_output_that_is_replaced_is_kept(run, tmp_path):
    (tmp_path / "notes.md").write_text("mine")
    for _ in range(2):  # the same output again replaces nothing
        succeed("plot", run, "--table", "notes.md", "--out", "curves.pdf")
    assert contents(tmp_path / "replaced") == {tmp_path / "replaced/1/notes.md": b"mine"}

    succeed("export", run, "--out", "policy")
    first = {path.name: x for path, x in contents(tmp_path / "policy").items()}
    succeed("resume", run, "total_steps=330")
    succeed("export", run, "--out", "policy")
    assert {path.name: x for path, x in contents(tmp_path / "policy/replaced").items()} == first


def test_a_second_tournament_gets_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = {"algorithm": "iddpg", "env.id": "simple_push", "total_steps": 2, "hidden": [2]}
    train("run", keys | {"env.kwargs.max_cycles": 2, "eval.episodes": 1})
    monkeypatch.setattr("oarlock.study.heat_map.draw_heat_map", lambda *_: b"")
    for seed in "01":
        succeed("tournament", "run", "--episodes", 2, "--seed", seed)
    tables = [
        (tmp_path / "runs" / x / "table.md").read_text() for x in ("tournament", "tournament-2")
    ]
    assert tables[0] != tables[1]
    assert "never overwritten" in refusal("tournament", "run", "--out", "runs/tournament")


class Prefilled(DDPGConfig):
    def build_learner(self, agent, team, seed):
        learner = super().build_learner(agent, team, seed)
        obs, action = np.zeros((1000, team.obs_size)), np.zeros((1000, team.action_size))
        learner.replay.add(obs, action, np.full((1000, 1), 7.0), obs, np.zeros((1000, 1), bool))
        Prefilled.replay = learner.replay
        return learner


def test_a_replay_that_is_filled_in_advance_keeps_its_rows(tmp_path):
    keys = {
        "algorithm": f"{__name__}:Prefilled",
        "replay": {"capacity": 10**6, "prioritised": True},
    }
    whole = train(tmp_path / "whole", changes=keys)
    assert len(Prefilled.replay) == 1300
    assert (Prefilled.replay.fields["reward"][:1000] == 7).all()
    assert outcome(oarlock.resume(cut(whole, tmp_path / "cut", 140), progress=False)) == outcome(
        whole
    )


@settings(max_examples=25)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=8), st.booleans(), st.booleans())
def test_a_replay_that_grows_draws_as_one_that_was_large(counts, prioritised, images):
    team = Team(["a"], [100], [ActionShape(1)], (10, 10)) if images else None
    kind, rng = PrioritisedReplayBuffer if prioritised else ReplayBuffer, np.random.default_rng(0)
    small, large = (kind(capacity, seed=0, team=team) for capacity in (2, 30))
    small.grow_up_to(30)
    for count in counts:
        obs, numbers = rng.integers(9, size=(count, 100), dtype=np.uint8), rng.random((count, 1))
        for replay in (small, large):
            replay.add(obs, numbers, numbers, obs, numbers > 0.5)
    np.testing.assert_equal(small.sample(8), large.sample(8))
