"""Scores for each side of a contest, and the round robin."""

import csv
import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from commands import refusal, succeed
from gymnasium import spaces
from PIL import Image
from resuming import train

import oarlock
from oarlock.envs.sides import sides_of
from oarlock.runs import storage

FILE = Path(__file__).with_name("guessing.py")
KEYS = {
    **{"algorithm": "iddpg", "hidden": [8], "warmup_steps": 30, "batch_size": 8, "actor_lr": 0.1},
    **{"total_steps": 60, "updates_per_step": 0.4, "checkpoint.every": 30, "compile": False},
    "env": {"id": f"{FILE}:Guessing", "copies": 3, "kwargs": {"whole": True}},
    "eval": {"every": 30, "episodes": 2},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The seekers are at their best at step 30, and the hiders and the mean at step 60."""

    def rig(report):
        if "eval/return" in report.metrics:
            step = report.metrics["step"]
            report.metrics |= {"eval/return": step, "eval/side/Hider.A": step}
            report.metrics["eval/side/seeker"] = -step

    return train(tmp_path_factory.mktemp("runs") / "a", KEYS, callbacks=[rig])


def score(*arguments):
    return json.loads(succeed("eval", *arguments, "--json", "--trust", "--episodes", 4))


@pytest.mark.parametrize(
    ("names", "sides"),
    [
        ("adversary_0 adversary_1 agent_0", {"adversary": [0, 1], "agent": [2]}),
        ("red1 blue-1 red2", {"red": [0, 2], "blue": [1]}),
        ("speaker_0 listener_0", {"team": [0, 1]}),
        ("eve_0 bob_0 alice_0", {"eve": [0], "alice_and_bob": [1, 2]}),
        ("0 1", {"team": [0, 1]}),
        ("a b c d e", {"team": [0, 1, 2, 3, 4]}),
    ],
)
def test_sides_follow_names(names, sides):
    assert {k: np.flatnonzero(v).tolist() for k, v in sides_of(names.split()).items()} == sides


def test_each_side_has_its_own_score_and_its_own_best(run):
    last = run.metrics[-1]
    seekers = [last[f"train/return/seeker_{n}"] for n in (0, 1)]
    assert last["train/side/seeker"] == np.mean(seekers)
    assert np.mean(seekers) == pytest.approx(-last["train/side/Hider.A"] / 2)
    steps = {x.stem: storage.read_arrays_and_notes(x)[1]["step"] for x in run.path.glob("best*")}
    assert steps == {"best": 60, "best-Hider_A": 60, "best-seeker": 30}
    earlier = run.path / "checkpoints" / f"step-{30:012d}"
    best = score(run.path, "--best")
    mixed = score(run.path, "--with", f"seeker_*={earlier}")
    assert best == {key: mixed[key] for key in best} != score(run.path)
    assert best["per_side"]["seeker"] == -best["per_side"]["Hider.A"] / 2


def test_sides_can_be_named(tmp_path):
    keys = KEYS | {"total_steps": 3, "eval": {"episodes": 1, "sides": {"a/b": "*_0", "c": ["*_1"]}}}
    run = train(tmp_path / "a", keys)
    last = run.metrics[-1]
    assert last["eval/side/c"] == (last["eval/return/seeker_1"] + last["eval/return/Hider.A_1"]) / 2
    assert (run.path / "best-a_b.safetensors").exists()
    with pytest.raises(oarlock.InputError, match=r"eval\.sides: no agent is 'seker_0'"):
        train(tmp_path / "b", keys, {"eval.sides.c": "seker_0"})


def test_a_round_robin_of_checkpoints_and_scripts(run, tmp_path):
    scripts = [f"seeker_*={FILE}:follow", f"Hider*={FILE}:follow", f"Hider*={FILE}:shun"]
    options = ["--episodes", 4, "--out", tmp_path, "--trust"]
    said = succeed("tournament", run.path, *scripts, *options)
    assert (tmp_path / "table.md").read_text() in said
    with (tmp_path / "games.csv").open() as file:
        games = {(row["seeker"], row["Hider.A"]): row for row in csv.DictReader(file)}
    assert len(games) == 4 * 5
    returns = {pair: float(row["seeker return"]) for pair, row in games.items()}
    follow, shun = "guessing.py:follow", "guessing.py:shun"
    assert (returns[follow, follow], returns[follow, shun]) == (5, 0)
    assert returns["step 60", "step 60"] == score(run.path)["per_side"]["seeker"]
    assert returns["step 30", "step 60"] == score(run.path, "--best")["per_side"]["seeker"]
    assert float(games[follow, follow]["Hider.A return"]) == -10
    with Image.open(tmp_path / "heat-map.png") as picture:
        assert picture.width > picture.height
    options[3] = tmp_path / "again"
    assert "two sides" in refusal("tournament", run.path, "--side", "*", *options)
    assert "at least one run" in refusal("tournament", "random", *options)
    assert "whole side" in refusal("tournament", run.path, "seeker_0=random", *options)


def test_cross_play_scores_the_runs_own_agents_apart(run):
    found = score(run, "--with", "seeker*=random")
    assert found["own_return"] == pytest.approx(found["per_side"]["Hider.A"])
    assert "own_return" not in score(run, "--with", "*=random") | score(run)


@pytest.mark.parametrize(("env", "is_team"), [("simple_spread", True), ("simple_push", False)])
def test_sides_with_equal_returns_are_judged_against_random_play(tmp_path, env, is_team):
    keys = {"algorithm": "ippo", "total_steps": 10, "eval.episodes": 3, "env.id": env}
    if is_team:
        keys |= {"env.kwargs": {"N": 2, "local_ratio": 0}}
        keys |= {"eval.sides": {"one": "agent_0", "other": "agent_1"}}
    assert ("eval/random_return" in train(tmp_path, keys).metrics[-1]) == is_team


class Dilemma(gymnasium.Env):
    """The prisoner's dilemma, in which 1 defects."""

    observation_space = spaces.Dict(dict.fromkeys(("row", "column"), spaces.Box(0, 1, (1,))))
    action_space = spaces.Dict(dict.fromkeys(("row", "column"), spaces.Discrete(2)))

    def reset(self, *, seed=None, options=None):
        return {name: np.zeros(1, np.float32) for name in self.action_space}, {}

    def step(self, action):
        paid = {name: 3.0 + 4 * own - 3 * sum(action.values()) for name, own in action.items()}
        return self.reset()[0], paid, True, False, {}


def test_rivals_that_tie_get_no_verdict(tmp_path):
    keys = {"algorithm": "ippo", "env.id": f"{__name__}:Dilemma", "total_steps": 2000}
    last = train(tmp_path, keys, {"eval.sample": False}).metrics[-1]
    assert last["eval/side/row"] == last["eval/side/column"] == 1
    assert "eval/random_return" not in last
