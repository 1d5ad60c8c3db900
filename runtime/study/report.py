"""A comparison's table and curves, from the runs that are finished and scored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oarlock.envs.sides import fixed_agents
from oarlock.runs.run import Run, read_metrics
from oarlock.runs.storage import write_output
from oarlock.study import figure
from oarlock.study.columns import Columns
from oarlock.study.comparison import Cell, task_folder
from oarlock.study.groups import Group
from oarlock.study.scores import random_score, stored_score
from oarlock.study.study_file import Task
from oarlock.study.table import as_csv, as_markdown, as_text, centre_and_interval

RANDOM = "random play"
METRICS = {"sum": "team_return", "mean": "return"}


class Line(NamedTuple):
    algorithm: str
    seeds: int | None = None
    steps: int | None = None
    score: float | None = None
    low: float | None = None
    high: float | None = None
    seconds: int | None = None
    learns_from: str | None = None
    published: float | str | None = None


HEADER = (
    *("algorithm", "seeds", "steps", "score", "95% low", "95% high", "seconds"),
    *("learns from", "published"),
)
CSV_HEADER = ("task", *HEADER, "source", "env", "package", "score is", "episodes", "note")


class Result(NamedTuple):
    """Of one task."""

    task: Task
    env: str
    package: str
    convention: str
    lines: list[Line]
    notes: dict[str, str]  # by algorithm
    panel: figure.Panel


def write_report(cells: Sequence[Cell], episodes: int, out: Path) -> str | None:
    """Writes the tables and figures, and gives the Markdown; None if no run is finished."""
    tasks = {cell.task.name: cell.task for cell in cells}
    results = [
        result
        for task in tasks.values()
        if (result := _result(task, [c for c in cells if c.task is task], episodes, out))
    ]
    if not results:
        return None
    markdown = "\n".join(map(_section, results)) + (
        f"\nA score is the last policy's return over {episodes:,} fresh episodes of the env itself,"
        " as a mean over seeds, with a 95% bootstrap interval. Seconds are a run's, on average.\n"
    )
    write_output(out / "table.md", markdown.encode())
    rows = [
        (
            *(each.task.name, *line, _sources(each.task, line.algorithm)),
            *(each.env, each.package, each.convention, episodes, each.notes.get(line.algorithm)),
        )
        for each in results
        for line in each.lines
    ]
    # Without the mark, Excel reads a published "±" in the system's code page.
    write_output(out / "table.csv", as_csv(rows, CSV_HEADER).encode("utf-8-sig"))
    panels, labels = [each.panel for each in results], list(results[0].task.pairs)
    for name, by_time in (("curves", False), ("curves-by-time", True)):
        for kind, picture in figure.draw_panels(panels, labels, by_time, ("png", "pdf")).items():
            write_output(out / f"{name}.{kind}", picture)
    return markdown


def _result(task: Task, cells: list[Cell], episodes: int, out: Path) -> Result | None:
    metric, lines, groups, notes = METRICS[task.score], [], [], {}
    scores: list[dict[str, Any]] = []
    seeds: set[int] = set()
    for cell in cells:
        runs = {seed: Run(job.folder) for seed, job in cell.jobs.items() if job.is_done}
        own = [score for run in runs.values() if (score := stored_score(run, episodes))]
        if note := _note(cell, len(own)):
            notes[cell.algorithm] = note
        if not own:
            lines.append(Line(cell.algorithm, 0))
            continue
        curves = [Columns(read_metrics(run)) for run in runs.values()]
        steps, seconds = np.transpose([each.select("step", "seconds")[-1] for each in curves])
        common = cell.config.env.common_reward
        reward = f"common {common}" if common else "own reward"
        centre = centre_and_interval([score[metric] for score in own])
        counts = (len(own), int(steps.min()))
        lines.append(Line(cell.algorithm, *counts, *centre, round(seconds.mean()), reward))
        groups.append(Group(cell.algorithm, task.name, curves))
        scores, seeds = scores + own, seeds | runs.keys()
    if not scores:
        return None
    config, search, folder = cells[0].config, cells[0].source.search, task_folder(out, task)
    chance = [
        random_score(config, search, seed, episodes, folder / f"random-seed{seed}.json")[metric]
        for seed in sorted(seeds)
    ]
    agents = int(np.sum(~fixed_agents(list(scores[0]["per_agent"]), config.fixed)))
    convention = "return" if agents == 1 else f"{task.score} of {agents} agents' returns"
    curve = "eval/return" if agents == 1 else f"eval/{metric}"
    panel = figure.Panel(task.name, curve, convention, groups, float(np.mean(chance)))
    lines = _with_published(task, lines)
    lines.append(Line(RANDOM, len(chance), None, *centre_and_interval(chance)))
    package = "; ".join(sorted({score["package"] for score in scores}))
    return Result(task, _described(config.env), package, convention, lines, notes, panel)


def _note(cell: Cell, finished: int) -> str:
    if cell.obstacle:
        return f"It cannot run: {cell.obstacle}"
    notes = [f"{finished} of {len(cell.jobs)} seeds are finished."] * (finished < len(cell.jobs))
    return " ".join(notes + ["It is scored on sampled actions."] * cell.config.eval.sample)


def _described(env: Any) -> str:
    keys = [f"{key}={value!r}" for key, value in env.kwargs.items()]
    keys += [f"time_limit={env.time_limit}"] * (env.time_limit is not None)
    keys += [f"wrapped in {wrapper.id}" for wrapper in env.wrappers]
    return ", ".join([env.id, *keys])


def _figures(task: Task, algorithm: str) -> dict[int, float | str]:
    """The published figures of an algorithm, by the number of their source."""
    return {
        number: score
        for number, published in enumerate(task.published, 1)
        for name, score in published.scores.items()
        if name.lower() == algorithm.lower()
    }


def _sources(task: Task, algorithm: str) -> str:
    return "; ".join(task.published[number - 1].source for number in _figures(task, algorithm))


def _with_published(task: Task, lines: list[Line]) -> list[Line]:
    """An algorithm that only others have run gets a line too."""
    by_name = {line.algorithm.lower(): line for line in lines}
    for name in (name for published in task.published for name in published.scores):
        figures = _figures(task, name)
        numbered = "; ".join(f"{score} ({number})" for number, score in figures.items())
        shown = numbered if len(task.published) > 1 else figures[1]
        by_name[name.lower()] = by_name.get(name.lower(), Line(name))._replace(published=shown)
    return list(by_name.values())


def _section(result: Result) -> str:
    task, columns = result.task, len(HEADER) - (not result.task.published)
    table = as_markdown([line[:columns] for line in result.lines], HEADER[:columns], aligned=True)
    package = f" ({result.package})" * bool(result.package)
    facts = f"{result.env}{package}. The score is the {result.convention}."
    notes = [f"{algorithm}: {note}" for algorithm, note in result.notes.items()]
    for number, published in enumerate(task.published, 1):
        notes.append(f"Published{f' ({number})' * (len(task.published) > 1)}: {published.source}")
    items = "".join(f"- {as_text(note)}\n" for note in notes)
    return f"### {as_text(task.name)}\n\nEnv: {as_text(facts)}\n\n{table}" + f"\n{items}" * bool(
        items
    )
