"""A comparison's table and curves, from the runs that are finished and scored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oarlock.envs.sides import fixed_agents
from oarlock.runs.claim import is_run
from oarlock.runs.outputs import set_aside, write_outputs
from oarlock.runs.run import Run, read_metrics
from oarlock.secrets import withheld
from oarlock.study import figure
from oarlock.study.across_tasks import FILES, Outcome, TaskRuns, summarise
from oarlock.study.columns import Columns
from oarlock.study.comparison import Cell, task_folder
from oarlock.study.groups import Group, describe, failure_note, has_failed, making_of
from oarlock.study.marl_eval import as_marl_eval
from oarlock.study.scores import random_score, stored_score
from oarlock.study.study_file import OVER_AGENTS, Task
from oarlock.study.table import as_csv, as_latex, as_markdown, as_text, centre_and_interval

RANDOM = "random play"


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
    runs: TaskRuns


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
        f"\nA score is the last policy's, over {episodes:,} fresh episodes of the env itself,"
        " as a mean over seeds, with Student's 95% interval. Seconds are a run's, on average.\n"
    )
    rows = [
        (
            *(each.task.name, *line, _sources(each.task, line.algorithm)),
            *(each.env, each.package, each.convention, episodes, each.notes.get(line.algorithm)),
        )
        for each in results
        for line in each.lines
    ]
    # Without a byte order mark, Excel decodes a published "±" with the system's code page.
    contents = {"table.csv": as_csv(rows, CSV_HEADER).encode("utf-8-sig")}
    panels = [each.panel for each in results]
    labels = list(
        dict.fromkeys([*results[0].task.pairs, *(x.label for p in panels for x in p.groups)])
    )
    for name, by_time in (("curves", False), ("curves-by-time", True)):
        for kind, picture in figure.draw_panels(panels, labels, by_time).items():
            contents[f"{name}.{kind}"] = picture
    runs = [each.runs for each in results]
    summary, files = summarise(runs, labels)
    contents |= {"table.md": (markdown + summary).encode(), "table.tex": _for_a_paper(results)}
    set_aside(out, [] if files else [path for each in FILES for path in out.glob(each)])
    write_outputs(out, contents | files | {"marl-eval.json": as_marl_eval(runs)})
    return markdown + summary


def _for_a_paper(results: Sequence[Result]) -> bytes:
    """A row for each task, with each algorithm's mean and the half-width of its interval."""
    cells = [
        {
            line.algorithm: (line.score, None if line.high is None else line.high - line.score)
            for line in each.lines
            if line.score is not None
        }
        for each in results
    ]
    names = sorted(dict.fromkeys(name for own in cells for name in own), key=RANDOM.__eq__)
    rows = [(x.task.name, *map(own.get, names)) for x, own in zip(results, cells, strict=True)]
    return as_latex(rows, ("task", *names)).encode()


def _result(task: Task, cells: list[Cell], episodes: int, out: Path) -> Result | None:
    lines, groups, notes, outcomes = [], [], {}, {}
    scores: list[dict[str, Any]] = []
    seeds: set[int] = set()
    for cell in cells:
        variants = _variants(cell)
        for label, runs in variants.items():
            line, group, own, outcomes[label] = _scored(label, cell, runs, episodes)
            lines.append(line)
            groups += [group] if group.runs else []
            notes[label], scores, seeds = group.note, scores + own, seeds | runs.keys()
        if not variants:
            lines.append(Line(cell.algorithm, 0))
        first = next(iter(variants), cell.algorithm)
        notes[first] = (
            f"{_note(cell, sum(map(len, variants.values())))} {notes.get(first, '')}".strip()
        )
    notes = {label: note for label, note in notes.items() if note}
    if not groups:
        return None
    config, search, folder = cells[0].config, cells[0].source.search, task_folder(out, task)
    at_random = [
        random_score(config, search, seed, episodes, folder / f"random-seed{seed}.json")
        for seed in sorted(seeds)
    ]
    chance = [*map(task.score_in, at_random)]
    agents = int(np.sum(~fixed_agents(list(at_random[0]["per_agent"]), config.fixed)))
    convention = "return" if agents == 1 else f"{task.score} of {agents} agents' returns"
    convention, random = task.measure or convention, float(np.mean(chance))
    panel = figure.Panel(
        task.name, _curve_name(task, groups[0].runs[0]), convention, groups, random
    )
    lines = _with_published(task, lines)
    lines.append(Line(RANDOM, len(chance), None, *centre_and_interval(chance)))
    package = "; ".join(sorted({score["package"] for score in scores}))
    counted = TaskRuns(task, random, {label: own for label, own in outcomes.items() if own})
    return Result(task, _described(config.env), package, convention, lines, notes, panel, counted)


def _with_measure(line: dict[str, Any], task: Task) -> dict[str, Any]:
    """An evaluation in which no episode gave the task's measure has 0 for it."""
    is_measured = task.measure and "eval/return" in line
    return {f"eval/measure/{task.measure}": 0.0} | line if is_measured else line


def _curve_name(task: Task, metrics: Columns) -> str:
    if task.measure:
        return f"eval/measure/{task.measure}"
    name = f"eval/{OVER_AGENTS[task.score]}"
    return name if name in metrics.names else "eval/return"  # a lone agent logs no team's return


def _variants(cell: Cell) -> dict[str, dict[int, Run]]:
    """The pair's finished or failed runs, grouped by ``making_of`` and then keyed by seed."""
    runs = {seed: Run(job.folder) for seed, job in cell.jobs.items() if is_run(job.folder)}
    made = {s: making_of(run) for s, run in runs.items() if cell.jobs[s].is_done or has_failed(run)}
    variants: dict[str, dict[int, Run]] = {}
    for seed, own in made.items():
        apart = [k for k, v in own.items() if any(other.get(k) != v for other in made.values())]
        label = ", ".join([cell.algorithm, *(describe(key, own[key]) for key in apart)])
        variants.setdefault(label, {})[seed] = runs[seed]
    return variants


def _scored(
    label: str, cell: Cell, runs: dict[int, Run], episodes: int
) -> tuple[Line, Group, list[dict[str, Any]], dict[int, Outcome]]:
    """These runs' line and curves, the fresh scores of those that are done, and outcomes."""
    outcomes, curves, failed, notes, scores = {}, list[Columns](), [], [], []
    for seed, run in runs.items():
        curve = Columns([_with_measure(line, cell.task) for line in read_metrics(run)])
        logged = curve.select("step", _curve_name(cell.task, curve))
        if cell.jobs[seed].is_done and (score := stored_score(run, episodes)):
            scores.append(score)
            value = cell.task.score_in(score)
        else:
            notes.append(failure_note(seed, curve))
            if not len(logged):
                continue
            failed.append(len(curves))
            value = logged[-1, 1]
        curves.append(curve)
        is_failed = len(curves) - 1 in failed
        last = np.array([[curve.last_line["step"], value]])
        outcomes[seed] = Outcome(float(value), logged if len(logged) else last, is_failed)
    if sampled := sum(bool(score.get("sampled")) for score in scores):
        who = "It is" if sampled == len(scores) else f"{sampled} of its seeds are"
        notes.append(f"{who} scored on sampled actions.")
    group = Group(label, cell.task.name, curves, failed, " ".join(notes))
    values = [each.score for each in outcomes.values()]
    if not values:
        return Line(label, 0), group, scores, outcomes
    ends = group.unfailed([each.select("step", "seconds") for each in curves])
    steps, seconds = np.transpose([each[-1] for each in ends])
    common = cell.config.env.common_reward
    reward = f"common {common}" if common else "own reward"
    counts, centre = (len(values), int(steps.min())), centre_and_interval(values)
    return Line(label, *counts, *centre, round(seconds.mean()), reward), group, scores, outcomes


def _note(cell: Cell, counted: int) -> str:
    if cell.obstacle:
        return f"It cannot run: {cell.obstacle}"
    left = len(cell.jobs) - counted
    return f"{left} of its {len(cell.jobs)} seeds did not finish, and are left out." if left else ""


def _described(env: Any) -> str:
    keys = [f"{key}={value!r}" for key, value in withheld(env.kwargs).items()]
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
    """Adds published scores, with a new line for any algorithm that this study did not run."""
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
