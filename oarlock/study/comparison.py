"""The runs of a comparison: each algorithm, on each task, with each seed."""

import logging
from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from oarlock.config import Config, files
from oarlock.config.building_envs import build_envs
from oarlock.config.changes import is_bookkeeping
from oarlock.config.composing import Source, warnings_of
from oarlock.config.names import flattened
from oarlock.data.dataset import Dataset
from oarlock.data.reading import read_log
from oarlock.errors import InputError, suggest
from oarlock.runs import storage
from oarlock.runs.opponents import find_opponents, unstacked_codec
from oarlock.runs.run import Run
from oarlock.runs.scoring import PAST_ALL_SCHEDULES, scoring_envs
from oarlock.secrets import has_secret
from oarlock.study.jobs import Job, plan
from oarlock.study.scores import play_at_random, stored_score
from oarlock.study.study_file import OVER_AGENTS, Study, Task
from oarlock.study.sweep import MOST_RUNS, folder_name
from oarlock.training.defaults import with_every_default
from oarlock.training.validating import validated

KEYS_FILE = "keys.yaml"
TRIAL_EPISODES = 10


class Cell(NamedTuple):
    """An algorithm on a task."""

    task: Task
    algorithm: str
    source: Source
    config: Config
    jobs: dict[int, Job]  # by seed; none if it cannot run
    obstacle: str | None = None  # why it cannot


def task_folder(out: Path, task: Task) -> Path:
    return out / folder_name(task.name.lower(), {})


def plan_cells(study: Study, seeds: Sequence[int], out: Path) -> list[Cell]:
    """Validates every pair and writes nothing. A pair that cannot run is skipped with a warning."""
    pairs = [
        (task, algorithm, source)
        for task in study.tasks
        for algorithm, source in task.pairs.items()
        if source
    ]
    if not 0 < (count := len(pairs) * len(seeds)) <= MOST_RUNS:
        raise InputError(f"This comparison has {count:,} runs, and may have 1 to {MOST_RUNS:,}.")
    cells, faults = [], dict[str, list[str]]()
    for task, algorithm, source in pairs:
        folder = task_folder(out, task) / folder_name(algorithm.lower(), {})
        try:
            config = validated(source, {})
            jobs = {seed: _job(source, seed, folder, study.episodes) for seed in seeds}
            cells.append(Cell(task, algorithm, source, config, jobs))
        except InputError as error:
            faults.setdefault(str(error), []).append(_name(task, algorithm))
    if faults:
        raise InputError("\n".join(f"{', '.join(own)}: {text}" for text, own in faults.items()))
    for one, other in pairwise(cells):
        for key, value in _terms_of_scoring(one.config).items():
            if one.task is other.task and value != _terms_of_scoring(other.config)[key]:
                raise InputError(
                    f"On {one.task.name}, {one.algorithm} and {other.algorithm} have different "
                    f"{key}{' agents' * (key == 'fixed')}, so their scores cannot be compared. "
                    f"Give `{key}` to the task."
                )
    cells = [_tried(cell) for cell in cells]
    for names in ([cell.algorithm for cell in cells], [cell.task.name for cell in cells]):
        able = {name for name, cell in zip(names, cells, strict=True) if cell.jobs}
        if lost := [cell for name, cell in zip(names, cells, strict=True) if name not in able]:
            raise InputError("\n".join(map(_cannot_run, lost)))
    for task in study.tasks:
        own = [cell for cell in cells if cell.task is task]
        if task.measure and any(not job.is_done for cell in own for job in cell.jobs.values()):
            _require_measure(own[0])
    log = logging.getLogger("oarlock")
    for cell in cells:
        if cell.obstacle:
            log.warning("%s It is left out.", _cannot_run(cell))
        elif not all(job.is_done for job in cell.jobs.values()):
            for warning in warnings_of(cell.source, {}, cell.config):
                log.warning("%s: %s", _name(cell.task, cell.algorithm), warning)
    return cells


def _terms_of_scoring(config: Config) -> dict[str, Any]:
    """The keys, besides the env's own, that decide what a score is of."""
    curriculum = config.curriculum()
    terms = {
        "fixed": config.fixed,
        "env.schedule": curriculum and curriculum.at(PAST_ALL_SCHEDULES),
    }
    return terms | {"eval.kwargs": config.eval.kwargs, "eval.max_steps": config.eval.max_steps}


def jobs_of(cells: Sequence[Cell]) -> list[Job]:
    """Writes each pair's config and lists the jobs. All first seeds come before any second."""
    ready = [cell for cell in cells if cell.jobs]
    for cell in ready:
        folder = next(iter(cell.jobs.values())).folder.parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
            keys = cell.source.keys
            storage.write_whole(folder / KEYS_FILE, files.dump(keys).encode(), has_secret(keys))
        except OSError as error:
            raise InputError(f"{folder} cannot be written: {error.strerror}.") from None
    return [cell.jobs[seed] for seed in ready[0].jobs for cell in ready]


def after_training(cells: Sequence[Cell], failed: Sequence[Job]) -> list[Cell]:
    """The cells, with every job marked as done except those that ``failed``."""
    return [
        cell._replace(
            jobs={s: j if j in failed else Job(j.folder, []) for s, j in cell.jobs.items()}
        )
        for cell in cells
    ]


def _job(source: Source, seed: int, folder: Path, episodes: int) -> Job:
    watching = {key: value for key, value in flattened(source.keys).items() if is_bookkeeping(key)}
    job = plan(str(folder / KEYS_FILE), watching | {"seed": seed}, folder / f"seed{seed}", source)
    is_scored = not job.arguments and stored_score(Run(job.folder), episodes)
    return job if is_scored else job._replace(episodes=episodes, warnings=())  # plan_cells warns


def _tried(cell: Cell) -> Cell:
    """Builds the pair as a test. An env error fails the study; other errors skip only this pair."""
    if all(job.is_done for job in cell.jobs.values()):
        return cell
    from oarlock.backend import device
    from oarlock.backend.limits import memory_budget
    from oarlock.training.trainer import checked_learner

    config, search = cell.config, cell.source.search
    try:
        device.resolve(config.device)
        config = with_every_default(cell.source)[0]
        scoring_envs(config, 1, search).close()
        envs = build_envs(config, 1 if config.cluster.workers else config.env.copies, search)
    except InputError as error:
        raise InputError(f"{_name(cell.task, cell.algorithm)}: {error}") from error
    try:
        with closing(envs), device.configured("cpu", 1, config.kernels, config.compile):
            team, log = config.agent_team(envs.team), read_log(config, search)
            data = None if log is None else Dataset(log, unstacked_codec(envs), config)
            envs = find_opponents(config, envs, search).wrap_envs(envs, config.env.common_reward)
            with memory_budget():
                checked_learner(config, envs, team, data, search, is_new=True)
    except InputError as error:
        return cell._replace(jobs={}, obstacle=str(error))
    return cell


def _require_measure(cell: Cell) -> None:
    task = cell.task
    known = play_at_random(cell.config, cell.source.search, 0, TRIAL_EPISODES)["measures"]
    if task.score not in known:
        hint = suggest(task.score, [*OVER_AGENTS, *known])
        raise InputError(f"{task.name} gave no measure {task.score!r} in random play. {hint}")


def _name(task: Task, algorithm: str) -> str:
    return f"{algorithm} on {task.name}"


def _cannot_run(cell: Cell) -> str:
    return f"{_name(cell.task, cell.algorithm)} cannot run: {cell.obstacle}"
