"""Figures and tables, from runs whose metrics are written by hand."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from commands import command, refusal, succeed
from scipy import stats

from oarlock.config import files
from oarlock.config.changes import env_difference
from oarlock.study import figure
from oarlock.study.table import interquartile_mean, interval


def fake(folder, final, seed=0, finished=True, **keys):
    folder.mkdir(parents=True)
    keys = {"algorithm": "maddpg", "env": {"id": "never_import.py:Env"}, "seed": seed, **keys}
    (folder / "config.yaml").write_text(files.dump({"total_steps": 300} | keys))
    (folder / "run.json").write_text('{"format_version": 2}')
    lines = [
        {"step": 100 * n, "seconds": n + seed, "eval/return": final * n / 3}
        | {"eval/return/_a$x^$": n, "eval/return/b": -n}
        for n in range(1, 4 if finished else 3)
    ]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    if not finished:
        (folder / "status.json").write_text('{"state": "stopped"}')


@pytest.fixture
def study(tmp_path):
    for seed, final in enumerate([1, 2, 3, 4, 100]):
        fake(tmp_path / "runs" / "a" / str(seed), final, seed, threads=seed + 1)
    fake(tmp_path / "runs" / "b", -7, algorithm="stranger.py:OddConfig", extra=1)
    return tmp_path / "runs"


def texts(svg):
    return {"".join(node.itertext()) for node in ElementTree.parse(svg).iterfind(".//{*}text")}


def test_the_table_holds_hand_computed_scores(study, tmp_path):
    printed = succeed("plot", study, "--table", tmp_path / "t.csv")
    _, five, one = csv.reader((tmp_path / "t.csv").read_text().splitlines())
    assert five[:6] == ["MADDPG", "eval/return", "5", "300", "22.0", "3.0"]
    half = 2.776 * (7610 / 4 / 5) ** 0.5  # Student's t for 4 degrees of freedom
    assert [*map(float, five[6:8])] == pytest.approx([22 - half, 22 + half], abs=0.02)
    assert one == ["Odd", "eval/return", "1", "300", "-7.0", "-7.0", "", ""]
    assert "| MADDPG | eval/return | 5 | 300 | 22.00 | 3.00 |" in printed


@pytest.mark.parametrize(
    ("seed", "keys", "rows"),
    [
        (1, {"reward_scale": 1.0, "kernels": "stock"}, ["MADDPG | eval/return | 2"]),
        (1, {"eval": {"max_steps": 5}}, ["eval.max_steps=5 | eval/return | 1"]),
        (0, {"kernels": "stock"}, ["kernels=tuned | eval/return | 1", "kernels=stock"]),
    ],
)
def test_runs_are_pooled_by_what_decides_their_score(tmp_path, seed, keys, rows):
    fake(tmp_path / "a", 1, total_steps=300)
    fake(tmp_path / "b", 2, seed, total_steps=300, **keys)
    printed = command("plot", tmp_path)
    assert all(row in printed.out for row in rows), printed
    assert not printed.errors


def test_a_run_that_was_stopped_early_is_pointed_out(tmp_path):
    fake(tmp_path / "a", 1, total_steps=900)
    assert "Seed 0 was stopped early, at step 300" in command("plot", tmp_path).out


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("simple_spread", "simple_spread_v3", True),
        ("pong", "PongNoFrameskip-v4", True),
        ("pong", "ALE/Pong-v5", False),
        ("CartPole-v0", "CartPole-v1", False),
        ("a.py:make_v1", "a.py:make_v2", False),
    ],
)
def test_an_env_is_the_same_under_each_of_its_names(one, other, same):
    assert (env_difference({"id": one}, {"id": other}) is None) == same


def test_the_interval_is_near_the_normal_one_for_many_seeds():
    samples = np.random.default_rng(0).normal(size=(400, 2))
    half = 1.96 * samples.std(axis=0) / 20
    np.testing.assert_allclose(interval(samples) - samples.mean(axis=0), [-half, half], rtol=0.12)


@pytest.mark.parametrize(("name", "start"), [("f.png", b"\x89PNG"), ("f.PDF", b"%PDF")])
def test_each_format_is_written(study, tmp_path, name, start):
    succeed("plot", study, "--out", tmp_path / name, "--x", "time")
    content = (tmp_path / name).read_bytes()
    assert content.startswith(start)
    assert b"/Type3" not in content


def test_names_stay_text(study, tmp_path):
    labels = ["=SUM(A1)|x", r"_$\nonsense$"]
    options = ["--label", labels[0], "--label", labels[1], "--table", tmp_path / "t.csv"]
    printed = succeed("plot", study, "--agents", "--out", tmp_path / "f.svg", *options)
    assert {f"{labels[0]} (n=5)", f"{labels[1]} (n=1)", "_a$x^$", "b"} <= texts(tmp_path / "f.svg")
    assert "never_import.py:Env" in texts(tmp_path / "f.svg")
    assert "\n'=SUM(A1)|x," in (tmp_path / "t.csv").read_text()
    assert r"| =SUM(A1)\|x |" in printed


@pytest.mark.parametrize(
    ("points", "expected"), [(1, [3, 0, 6, 3]), (2, [3, 1.5, 3, 4.5]), (3, [1.5, 3, 3, 4.5])]
)
def test_smoothing_is_a_centred_mean(points, expected):
    np.testing.assert_allclose(figure.smoothed(np.array([3.0, 0, 6, 3]), points), expected)
    np.testing.assert_allclose(figure.smoothed(np.array([3.0, 0, 6, 3]), 10**30), 3)


def test_any_metrics_are_drawn_smoothed_and_captioned_and_the_table_is_not(study, monkeypatch):
    drawn = []
    monkeypatch.setattr(figure, "_saved", lambda each, kind: drawn.append(each) or b"")
    options = ["--metric", "eval/return", "--metric", "*/b", "--smooth", 3]
    assert "| 300 | 22.00 |" in succeed("plot", study / "a", *options, "--out", study / "f.png")
    left, right = drawn[0].axes
    assert (left.get_ylabel(), right.get_ylabel()) == ("evaluation return", "eval/return/b")
    np.testing.assert_allclose(right.lines[0].get_ydata(), [-1.5, -2, -2.5])
    assert drawn[0].legends[0].get_title().get_text() == (
        "Lines: mean of 5 seeds. Bands: 95% Student's t interval.\n"
        "Each seed is smoothed over 3 points."
    )


def test_groups_are_named_by_what_differs_and_odd_runs_are_left_out_aloud(study):
    fake(study / "c", 5, tau=0.5)
    fake(study / "again", 1, seed=0)
    fake(study / "cut", 999, seed=9, finished=False)
    result = command("plot", study)
    assert "| MADDPG, tau=0.02 | eval/return | 5 | 300 | 22.00 |" in result.out
    assert "| MADDPG, tau=0.5 | eval/return | 1 |" in result.out
    assert "repeats the seed" in result.errors
    assert "Seed 9 is not finished, and is left out" in result.out


def test_what_cannot_be_plotted_is_named(study, tmp_path):
    assert "Did you mean 'eval/return'" in refusal("plot", study, "--metric", "eval/retrun")
    assert ".png, .svg or .pdf" in refusal("plot", study, "--out", "f.jpg")
    assert "no run in or under" in refusal("plot", tmp_path / "nowhere")
    assert "1 labels for 2 groups" in refusal("plot", study, "--label", "x")
    fake(study / "z", 1, env={"id": "CartPole-v1"})
    assert "env.id is 'never_import.py:Env' against 'CartPole-v1'" in refusal("plot", study)
    assert "env.id=CartPole-v1" in succeed("plot", study, "--mix-envs")


def test_each_metrics_file_is_read_once(study, tmp_path, monkeypatch):
    read, real = [], Path.open
    monkeypatch.setattr(Path, "open", lambda p, *a, **k: read.append(p) or real(p, *a, **k))
    succeed("plot", study, study / "a", "--table", tmp_path / "t.md")
    read = [path for path in read if path.name == "metrics.jsonl"]
    assert len(read) == len(set(read)) == 6


@pytest.mark.parametrize("seeds", [2, 7, 8, 30])
def test_the_statistics_are_scipys(seeds):
    scores = np.random.default_rng(seeds).normal(size=seeds)
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    np.testing.assert_allclose(interval(scores), expected)
    assert interquartile_mean(scores) == pytest.approx(stats.trim_mean(scores, 0.25))
