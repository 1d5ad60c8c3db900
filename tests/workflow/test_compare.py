"""Comparisons: the keys of each pair, the checks, one real study, and a table of known scores."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import command, refusal, succeed
from resuming import cut

import oarlock
from oarlock.config import files
from oarlock.study import figure
from oarlock.study.columns import Columns
from oarlock.study.comparison import plan_cells
from oarlock.study.groups import Group
from oarlock.study.study_file import read_study
from oarlock.training.validating import validated

# Whatever is done, the agents get 1 and 3 for each of two steps.
ENV = """
import gymnasium, numpy as np
class Pay(gymnasium.Env):
    observation_space = gymnasium.spaces.Tuple([gymnasium.spaces.Box(0, 1, (1,))] * 2)
    action_space = gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(2)] * 2)
    def __init__(self, size=(1, 3)):
        assert type(size) is tuple
        self.size = size
    def reset(self, seed=None, options=None):
        self.time = 0
        return (np.zeros(1, "f"),) * 2, {}
    def step(self, action):
        self.time += 1
        return (np.zeros(1, "f"),) * 2, list(self.size), self.time == 2, False, {}
"""
STUDY = """
seeds: 1
episodes: 3
total_steps: 40
compile: false
eval: {episodes: 1, every: 20}
checkpoint.every: 20
algorithms:
  iql: {hidden: [4], warmup_steps: 30}
  vdn: {hidden: [4]}
tasks:
  =pay:
    env: {id: pay_env:Pay, kwargs: {size: (1, 3)}, common_reward: null}
    published: {source: A paper, scores: {IQL: 7.5, QPLEX: 8 ± 1}}
  CartPole-v1:
    pairs: {IQL: skip}
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def configs(keys, **overrides):
    return {
        (task.name, name): source and validated(source, {})
        for task in read_study(keys, {}, overrides).tasks
        for name, source in task.pairs.items()
    }


def test_a_pair_has_the_keys_of_its_base_study_algorithm_task_and_its_own():
    study = {
        "gamma": 0.5,
        "total_steps": 100,
        "algorithms": {
            "IPPO": {"extends": "mappo-spread", "steps_factor": 10, "epochs": 7},
            "mine": "maddpg-spread",
            "iql": None,
        },
        "tasks": {
            "simple_tag": {"total_steps": "3e2", "pairs": {"iql": "skip"}},
            "wide": {
                "env": {"id": "simple_spread", "kwargs": {"N": 4}},
                "pairs": {"ippo": {"total_steps": 55, "gamma": 0.6}, "mine": "maddpg-spread-paper"},
            },
        },
    }
    got = configs(study)
    assert [each and each.total_steps for each in got.values()] == [3000, 300, None, 55, 100, 100]
    tag, wide = got["simple_tag", "IPPO"], got["wide", "IPPO"]
    assert (tag.algorithm, tag.epochs, tag.minibatches, tag.gamma) == ("ippo", 7, 6, 0.5)
    assert (tag.env.id, tag.env.kwargs, tag.env.copies) == ("simple_tag", {}, 128)
    assert (wide.env.kwargs, wide.gamma) == ({"N": 4}, 0.6)
    assert (got["simple_tag", "mine"].batch_size, got["wide", "mine"].batch_size) == (64, 1024)
    assert {each.total_steps for each in configs(study, total_steps=9).values() if each} == {9}


def test_configs_alone_play_their_own_env_and_algorithms_alone_have_default_steps():
    got = configs({"algorithms": ["maddpg-spread", "mappo-spread"]})
    assert [each.env.kwargs for each in got.values()] == [{"continuous_actions": True}] * 2
    assert [each.total_steps for each in got.values()] == [700_000, 20_000_000]
    (plain,) = configs({"algorithms": "ppo"}, **{"env.id": "CartPole-v1"}).values()
    assert (plain.env.id, plain.total_steps) == ("CartPole-v1", 100_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algorithms: [qmx]\ntasks: [simple]", "Did you mean 'qmix'"),
        ("algorithms: [iql, IQL]\ntasks: [simple]", "a name of its own"),
        ("algorithms: [iql]\ntasks: {..: simple}", "a name of its own"),
        ("algorithms: [iql]", "Name a task"),
        ("tasks: [simple]", "algorithms: Field required"),
        ("algorithms: [maddpg-spread, maddpg-spread-paper]", "with different env keys"),
        ("algorithms: [iql]\ntasks: [simple]\nseed: 1", "not with seed"),
        ("algorithms: [iql]\ntasks: {simple: {score: max}}", "no measure 'max'"),
        ("algorithms: [iql]\ntasks: {simple: {pairs: {vdn: skip}}}", "the study has no 'vdn'"),
        ("algorithms: [iql]\ntasks: {simple: {published: {scores: {}}}}", "source: Field required"),
        ("algorithms: {iql: {tau: 1}}\ntasks: {simple: {tau: 0.5}}", "tau=1, and the task 0.5"),
        ("algorithms: {iql: {env.time_limit: 9}}\ntasks: [simple]", "only a task can set"),
        ("algorithms: [iql, ippo]\ntasks: [simple]\ntau: 1", "IPPO on simple: Unknown key 'tau'"),
        ("algorithms: [iql]\ntasks: [simple, simple_sprad]", "Unknown env 'simple_sprad'"),
        ("algorithms: [qmix, ippo]\ntasks: [mappo-spread]", "qmix needs discrete actions"),
    ],
)
def test_a_bad_study_is_refused_before_anything_is_written(text, message):
    Path("s.yaml").write_text(text)
    assert message in refusal("compare", "s.yaml")
    assert not Path("runs").exists()


def test_a_pair_that_cannot_run_is_named_at_once_and_left_out():
    tasks = ["--task", "CartPole-v1", "--task", "Pendulum-v1"]
    result = command("compare", "dqn", "ppo", *tasks, "--seeds", 2, "--no-train")
    assert "DQN on Pendulum-v1 cannot run: dqn needs discrete actions" in result.errors
    assert (result.status, result.out) == (0, "All is checked. Runs to finish: 6.\n")


def test_a_pair_is_tried_as_training_would_build_it():
    def tried(*words):
        return command("compare", *words, "--seeds", 1, "--no-train")

    assert "Runs to finish: 1." in tried("pqn", "--task", "open_spiel:tic_tac_toe").out
    assert "hindsight" in tried("dqn", "--task", "CartPole-v1", "replay.hindsight=4").errors


def test_a_study_trains_what_is_missing_and_reports_known_scores(tmp_path, monkeypatch):
    (folder := tmp_path / "paper").mkdir()
    (folder / "pay_env.py").write_text(ENV)
    (folder / "s.yaml").write_text(STUDY, encoding="utf-8")
    compare, out = ["compare", "paper/s.yaml", "--jobs", 2], Path("runs", "s")
    first = command(*compare)
    assert first.status == 0, first.errors
    assert "VDN on =pay cannot run: This algorithm learns one value" in first.errors
    assert (out / "table.md").read_text(encoding="utf-8") in first.out
    assert "CartPole-v1 (gymnasium " in first.out
    text = (out / "table.csv").read_text(encoding="utf-8-sig")
    iql, vdn, qplex, chance, pole, _ = csv.DictReader(text.splitlines())
    assert [iql[key] for key in ("task", "seeds", "steps", "score")] == ["'=pay", "1", "40", "8.0"]
    assert (iql["published"], iql["source"], qplex["published"]) == ("7.5", "A paper", "8 ± 1")
    assert (iql["score is"], iql["learns from"]) == ("sum of 2 agents' returns", "own reward")
    assert (chance["algorithm"], chance["score"], vdn["score"]) == ("random play", "8.0", "")
    assert "env.common_reward" in vdn["note"]
    assert float(pole["score"]) == oarlock.evaluate(out / "cartpole-v1/vdn/seed0", 3)["return"]
    assert (out / "curves-by-time.pdf").read_bytes().startswith(b"%PDF")

    monkeypatch.setattr(figure, "draw_panels", lambda *_: {})  # it takes seconds
    (run,) = out.glob("=pay/iql/seed0")
    for seed, score in ((1, 1.0), (2, 7.0)):  # finished runs of two more seeds
        other = shutil.copytree(run, run.with_name(f"seed{seed}"))
        (other / "config.yaml").write_text(
            files.dump(files.read(run / "config.yaml") | {"seed": seed})
        )
        stored = json.loads((run / "score.json").read_text())
        (other / "score.json").write_text(json.dumps(stored | {"return": score}))
    (folder / "s.yaml").write_text(STUDY.split("  CartPole")[0].replace("  vdn", "#"), "utf-8")
    again = command(*compare, "--seeds", 3, "--score", "mean")
    assert again.errors.startswith("3 of 3 runs were already finished.\n")
    cells = [cell.strip() for cell in again.out.splitlines()[6].split("|")]
    assert cells[1:7] == ["IQL", "3", "40", "4.00", "-3.45", "11.45"]  # t is 4.303
    assert "trained with gamma=0.95, not 0.5" in refusal(*compare, "gamma=0.5")
    assert "Runs to finish: 1." in succeed(*compare, "--episodes", 4, "--no-train")
    assert "1 of its 4 seeds did not finish" in succeed(*compare, "--seeds", 4, "--no-train")

    cut(shutil.move(run, tmp_path / "whole"), run, 20)
    (cell,) = plan_cells(read_study(folder / "s.yaml", {}, {}), [0, 1, 3], out)
    left = [(job.arguments[:1], job.episodes) for job in cell.jobs.values()]
    assert left == [(["resume"], 3), ([], 0), (["train"], 3)]


def test_an_algorithm_has_one_colour_in_every_panel(monkeypatch):
    def group(label, steps):
        lines = [{"step": steps * n, "eval/return": n} for n in (1, 2)]
        return Group(label, "", [Columns(lines)] * 2)

    panels = [
        figure.Panel("a", "eval/return", "return", [group("A", 1), group("B", 10)], -3.0),
        figure.Panel("b", "eval/return", "return", [group("B", 1)], 0.0),
    ]
    monkeypatch.setattr(figure, "_saved", lambda drawn, kind: drawn)
    drawn = figure.draw_panels(panels, ["A", "B"], False)["png"]
    left, right = drawn.axes
    assert left.lines[0].get_color() != left.lines[1].get_color() == right.lines[0].get_color()
    assert (left.get_xscale(), right.get_xscale()) == ("log", "linear")
    np.testing.assert_array_equal(left.lines[2].get_ydata(), [-3, -3])
    assert [text.get_text() for text in drawn.legends[0].get_texts()] == ["A", "B", "random play"]
