"""What a comparison says over all its tasks: aggregates of normalised scores, and their figures."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from oarlock.study import aggregates, figure
from oarlock.study.study_file import SUCCESS_RATE, Task
from oarlock.study.table import Row, as_csv, as_latex, as_markdown, as_text

ENOUGH_SEEDS = 5
FILES = ("aggregates.*", "profiles.*", "aggregate-curves.*")
POINTS = 20  # of an aggregate curve
HEADER = (
    "algorithm",
    "seeds",
    "IQM",
    "95% low",
    "95% high",
    "optimality gap",
    "95% low",
    "95% high",
)
PAIRS_HEADER = ("algorithm", "improves on", "probability", "95% low", "95% high")


class Outcome(NamedTuple):
    """Of one run."""

    score: float
    curve: np.ndarray  # [evaluations, 2]: the step, and the score then
    has_failed: bool = False


class TaskRuns(NamedTuple):
    task: Task
    random: float
    runs: dict[str, dict[int, Outcome]]  # by algorithm, and then by seed

    def scale(self) -> tuple[float, float]:
        """The scores that count as 0 and as 1."""
        if self.task.reference is not None:
            return self.random, self.task.reference
        if self.task.score == SUCCESS_RATE:
            return 0, 1
        best = max(run.score for own in self.runs.values() for run in own.values())
        return self.random, max(best, self.random)

    def why_no_scale(self) -> str | None:
        task, (low, high) = self.task, self.scale()
        is_higher_better = task.measure in (None, SUCCESS_RATE)
        if task.reference is None and not is_higher_better:
            return f"it needs a reference, which says if more {task.measure} is better or worse"
        if task.reference is None and low == high:
            return "no run beat random play, so it needs a reference"
        if low == high or (is_higher_better and high < low):
            return f"its reference is no better than random play, which scores {low:.4g}"
        return None


def on_every_task(tasks: Sequence[TaskRuns]) -> dict[str, list[int]]:
    """For each algorithm, the seeds that it has on all the tasks, if there are any."""
    seeds = {
        name: [seed for seed in own if all(seed in each.runs.get(name, ()) for each in tasks)]
        for name, own in tasks[0].runs.items()
    }
    return {name: own for name, own in seeds.items() if own}


def summarise(
    every_task: Sequence[TaskRuns], labels: Sequence[str]
) -> tuple[str, dict[str, bytes]]:
    """The Markdown, and the files. An algorithm's index in ``labels`` sets its colour."""
    tasks = [each for each in every_task if not each.why_no_scale()]
    notes = [f"{x.task.name} is left out: {why}." for x in every_task if (why := x.why_no_scale())]
    if len(every_task) < 2:
        return "", {}
    if len(tasks) < 2 or not (seeds := on_every_task(tasks)):
        notes.append("There are no aggregates: they need two tasks with a seed in common.")
        return f"\n### Over the tasks\n\n{_as_list(notes)}", {}
    low, high = np.transpose([each.scale() for each in tasks])
    runs = {
        name: [[each.runs[name][seed] for each in tasks] for seed in own]
        for name, own in seeds.items()
    }
    scores = {
        name: (np.array([[run.score for run in row] for row in own]) - low) / (high - low)
        for name, own in runs.items()
    }

    def estimate(statistic: Callable[..., np.ndarray], *names: str) -> Row:
        value, *ends = aggregates.bootstrap(statistic, *(scores[name] for name in names)).tolist()
        return value, *(ends if all(len(seeds[name]) > 1 for name in names) else (None, None))

    iqm, gap = aggregates.interquartile_mean, aggregates.optimality_gap
    rows: list[Row] = [(x, len(seeds[x]), *estimate(iqm, x), *estimate(gap, x)) for x in scores]
    rows.sort(key=lambda row: -row[2])
    pairs = [
        (*names, *estimate(aggregates.probability_of_improvement, *names))
        for names in combinations([row[0] for row in rows], 2)
    ]
    notes += _notes(tasks, seeds)
    if min(x.min() for x in scores.values()) < -1:
        notes.append("A run's normalised score is below -1, and may dominate the aggregates.")
    markdown = f"\n### Over {len(tasks)} tasks\n\n{as_markdown(rows, HEADER, aligned=True)}\n"
    markdown += f"{as_markdown(pairs, PAIRS_HEADER, aligned=True)}\n" if pairs else ""
    markdown += _as_list(notes)
    files = {
        "aggregates.csv": as_csv(rows, HEADER).encode("utf-8-sig"),
        "aggregates.tex": as_latex(rows, HEADER).encode(),
    }

    everything = np.concatenate([x.ravel() for x in scores.values()])
    thresholds = np.linspace(min(everything.min(), 0), max(everything.max(), 1), 101)
    share_above = partial(aggregates.profile, thresholds=thresholds)
    profiles = {x: (thresholds, aggregates.bootstrap(share_above, scores[x])) for x in scores}
    x_label, curves = _curves(runs, low, high)
    estimates = {
        "IQM": {row[0]: row[2:5] for row in rows},
        "optimality gap": {row[0]: row[5:] for row in rows},
    }
    figures = {
        "aggregates": figure.intervals(estimates, labels),
        "profiles": figure.bands(profiles, labels, "normalised score", "share of runs above it"),
        "aggregate-curves": figure.bands(curves, labels, x_label, "IQM of normalised scores"),
    }
    for name, pictures in figures.items():
        files |= {f"{name}.{kind}": picture for kind, picture in pictures.items()}
    return markdown, files


def _curves(
    runs: dict[str, list[list[Outcome]]], low: np.ndarray, high: np.ndarray
) -> tuple[str, dict[str, figure.Band]]:
    """Over steps, or over the share of a run if an algorithm's tasks differ in length."""
    lengths = {
        name: np.array([[run.curve[-1, 0] for run in row] for row in own]).max(axis=0)
        for name, own in runs.items()
    }
    by_steps, curves = all(x.max() < 1.05 * x.min() for x in lengths.values()), {}
    for name, own in runs.items():
        ends = lengths[name]
        firsts = np.array([[run.curve[0, 0] for run in row] for row in own])
        shares = np.unique(np.linspace((firsts / ends).max(), 1, POINTS))
        points = [
            [np.interp(shares * end, *run.curve.T) for run, end in zip(row, ends, strict=True)]
            for row in own
        ]
        normalised = (np.moveaxis(np.array(points), -1, 0) - low) / (high - low)
        band = aggregates.bootstrap(aggregates.interquartile_mean, normalised)
        curves[name] = (shares * (ends.mean() if by_steps else 1), band)
    return "environment steps" if by_steps else "share of each task's steps", curves


def _as_list(notes: Sequence[str]) -> str:
    return "".join(f"- {as_text(note)}\n" for note in notes)


def _notes(tasks: Sequence[TaskRuns], seeds: dict[str, list[int]]) -> list[str]:
    scales = "; ".join("{}, {:.4g} and {:.4g}".format(x.task.name, *x.scale()) for x in tasks)
    notes = [
        f"Scores are normalised. Those that count as 0 and 1 are: {scales}.",
        "Intervals are by the bootstrap, with each task's seeds drawn apart.",
    ]
    if (fewest := min(map(len, seeds.values()))) < ENOUGH_SEEDS:
        notes.append(
            f"With {fewest} of the {ENOUGH_SEEDS} seeds that they need, intervals mean little: "
            "they are too narrow."
        )
    for name, own in seeds.items():
        for seed in sorted({seed for each in tasks for seed in each.runs[name]} - {*own}):
            notes.append(f"Seed {seed} of {name} is left out: it has no score on some task.")
    for name in dict.fromkeys(name for each in tasks for name in each.runs if name not in seeds):
        notes.append(f"{name} is left out: it has no seed on every task.")
    return notes
