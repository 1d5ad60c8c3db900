"""Statistics over tasks, against rliable and by hand, and what goes into a paper."""

import json
import shutil
import subprocess
import warnings

import numpy as np
import pytest
from commands import refusal, succeed
from hypothesis import given, settings
from hypothesis import strategies as st
from rliable import metrics
from scipy import stats

from oarlock import InputError, fonts
from oarlock.study import aggregates, figure
from oarlock.study.across_tasks import Outcome, TaskRuns, summarise
from oarlock.study.marl_eval import as_marl_eval
from oarlock.study.study_file import Task
from oarlock.study.table import as_latex


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(1, 7), st.integers(1, 5), st.integers(1, 4))
def test_the_aggregates_are_rliables(seed, seeds, other_seeds, tasks):
    rng = np.random.default_rng(seed)
    x, y = (rng.integers(-2, 9, (count, tasks)) / 6 for count in (seeds, other_seeds))
    assert aggregates.interquartile_mean(x) == pytest.approx(metrics.aggregate_iqm(x))
    assert aggregates.optimality_gap(x) == pytest.approx(metrics.aggregate_optimality_gap(x))
    better = aggregates.probability_of_improvement(x, y)
    assert better == pytest.approx(metrics.probability_of_improvement(x, y))
    assert aggregates.profile(x, np.array([0.5])) == pytest.approx(np.mean(x > 0.5))


def test_the_bootstrap_draws_within_each_task():
    scores = np.random.default_rng(0).normal([0, 3, 4, 9], [0.1, 1, 2, 0.5], (6, 4))

    def iqm(*tasks, axis):
        return stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis)

    theirs = stats.bootstrap(scores.T, iqm, method="percentile", random_state=0)
    ours = aggregates.bootstrap(aggregates.interquartile_mean, scores)
    np.testing.assert_allclose(ours[1:], theirs.confidence_interval, atol=0.06)
    curves = aggregates.bootstrap(aggregates.interquartile_mean, np.array([scores, 2 * scores]))
    np.testing.assert_allclose(curves, np.transpose([ours, 2 * ours]))


def task(name, random, score="sum", reference=None, **scores):
    runs = {
        algorithm: {
            seed: Outcome(x, np.array([[50, x / 2], [100, x]])) for seed, x in enumerate(own)
        }
        for algorithm, own in scores.items()
    }
    return TaskRuns(Task(name, score, [], {}, reference, "suite"), random, runs)


TASKS = [
    task("far", -100, A=[0, 100], B=[-100, -50], C=[5]),  # 0.5, 1; 0, 0.25
    task("won", 0.3, "success_rate", A=[0.75, 0.75], B=[0.75, 0.25]),
    task("low", 10, "crashes", reference=2, A=[0, 2], B=[6, 8]),  # 1.25, 1; 0.5, 0.25
]


def test_a_summary_by_hand():
    text, files = summarise([*TASKS, task("none", 1, A=[0, 1], B=[0, 0])], "ABC")
    _, a, b = (row.split(",") for row in files["aggregates.csv"].decode().splitlines())
    assert [a[0], float(a[2]), float(a[5])] == ["A", 0.875, pytest.approx(1 / 6)]
    assert [b[0], float(b[2]), float(b[5])] == ["B", 0.3125, pytest.approx(2 / 3)]
    assert "0.917" in text  # A wins every pair on two tasks, and 3 of 4 on the other
    assert all(x in text for x in ("mean little", "none is left out", "C is left out"))


def test_a_task_whose_direction_is_unclear_is_left_out_with_a_note():
    unclear = [
        task("low reference", -25, reference=-30, A=[-10, -10], B=[-26, -26]),
        task("no reference", 0.5, "distance", A=[0.1, 0.1], B=[0.9, 0.9]),
    ]
    text, files = summarise([*TASKS, *unclear], "ABC")
    assert files["aggregates.csv"] == summarise(TASKS, "ABC")[1]["aggregates.csv"]
    assert "low reference is left out: its reference is no better than random" in text
    text, files = summarise([TASKS[0], unclear[1]], "ABC")
    assert "no reference is left out: it needs a reference" in text
    assert not files


def test_a_failed_run_keeps_its_last_score_and_cuts_no_other_curve():
    own = task("far", 0, A=[8, 8])
    own.runs["A"][1] = Outcome(3, np.array([[10, 3]]), has_failed=True)
    whole, failed = json.loads(as_marl_eval([own]))["suite"]["far"]["A"].values()
    assert [whole["step_1"], failed["step_2"]] == [
        {"step_count": 50, "return": [4]},
        {"step_count": 100, "return": [3]},
    ]


def test_marl_eval_reads_the_json():
    data = json.loads(as_marl_eval(TASKS))
    assert data["suite"]["far"]["B"]["seed_1"] == {
        "step_1": {"step_count": 50, "score": [-25]},
        "step_2": {"step_count": 100, "score": [-50]},
        "absolute_metrics": {"score": [-50]},
    }
    tools = pytest.importorskip("marl_eval.utils.data_processing_utils")
    final, _ = tools.create_matrices_for_rliable(tools.data_process_pipeline(data, []), "suite", [])
    assert final["mean_score"]["a"].tolist() == [[0, 0.75, 0], [100, 0.75, 2]]


NAMES = ["a_b 5% & co", r"\input{x} #$^~<|>", "[1]--*", "Q(λ), ε ≤ 3"]


def test_names_stay_text_in_latex(tmp_path):
    table = as_latex([(name, (-1.5, 0.25)) for name in NAMES] + [("small", -1e-5)], ("task", "A_1"))
    assert r"a\_b 5\% \& co & $-$1.50 $\pm$ 0.25 \\" in table
    assert r"$-$1$\times 10^{-5}$" in table
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    page = rf"\documentclass{{article}}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "page.tex").write_text(page, "utf-8")
    command = "pdflatex", "-halt-on-error", "-interaction=batchmode", "page.tex"
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


def test_a_chinese_label_is_drawn_with_a_font_that_has_it():
    if not fonts._family_with(frozenset("算法")):
        pytest.skip("no font has Chinese")
    with warnings.catch_warnings(action="error"):  # a missing glyph warns
        drawn = figure.bands({"算法": (np.arange(2), np.ones((3, 2)))}, ["算法"], "算", "法")
    assert drawn["pdf"].startswith(b"%PDF")


ENV = """
import gymnasium, numpy as np
class Coin(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 0, 5.0 * action, True, False, {"is_success": action == 1}
"""


@pytest.mark.slow
def test_a_comparison_is_scored_by_a_measure_that_its_task_has(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "coin.py").write_text(ENV, "utf-8")
    words = "compare", "a2c", "total_steps=400", "compile=false", "--task", "coin.py:Coin"
    assert "Did you mean 'success_rate'" in refusal(*words, "--score", "success")
    assert not (tmp_path / "runs").exists()
    assert "The score is the success_rate" in succeed(
        *words, "--score", "success_rate", "--seeds", 1
    )
    (runs,) = json.loads((tmp_path / "runs/comparison/marl-eval.json").read_text())[
        "oarlock"
    ].values()
    assert runs["A2C"]["seed_0"]["absolute_metrics"] == {"success_rate": [1]}


def test_algorithms_must_be_scored_on_the_same_terms(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs = "{A: {algorithm: a2c}, B: {algorithm: a2c, eval.kwargs: {g: 1}}}"
    (tmp_path / "study.yaml").write_text(f"algorithms: {pairs}\ntasks: [Pendulum-v1]\n", "utf-8")
    assert "different eval.kwargs" in refusal("compare", "study.yaml")


def test_a_measure_that_is_not_finite_is_no_score():
    with pytest.raises(InputError, match="crashes is NaN or infinite"):
        TASKS[2].task.score_in({"measures": {}, "undefined_measures": ["crashes"]})
