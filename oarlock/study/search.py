"""A search with Optuna. The trials' folders are its only record, so it can be run again."""

import re
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from optuna import distributions

from oarlock.config.composing import overridden
from oarlock.config.names import flattened, plain
from oarlock.errors import InputError
from oarlock.runs import storage
from oarlock.runs.liveness import HELD_OUT_ERROR
from oarlock.runs.run import Run
from oarlock.runs.sources import read_source
from oarlock.study.jobs import Job, plan
from oarlock.study.running import finish
from oarlock.study.sweep import parse_choices
from oarlock.training.defaults import with_algorithm_and_length
from oarlock.training.validating import validated

WINNERS = 5


class Trial(NamedTuple):
    folder: Path
    keys: dict[str, Any]
    score: float | None  # the mean over seeds; None if a run failed


class Space:
    """Ranges ``KEY=LOW..HIGH`` or ``KEY=LOW..HIGH:log``, and choices ``KEY=A,B``.

    ``checked`` returns a key's validated value, whose type shows whether the range is of integers.
    """

    def __init__(self, arguments: Sequence[str], checked: Callable[[str, Any], Any]) -> None:
        self.ranges: dict[str, Any] = {}
        self._choices: dict[str, list[Any]] = {}
        for argument in arguments:
            if found := re.fullmatch(r"([^=]+)=([-+\w.]+?)\.\.([-+\w.]+)(:log)?", argument):
                ends = parse_choices(f"{found[1]}={found[2]},{found[3]}", "--search")[1]
                whole = all(type(checked(found[1], end)) is int for end in ends)
                kind = distributions.IntDistribution if whole else distributions.FloatDistribution
                try:
                    low, high = map(int if whole else float, ends)
                    self.ranges[found[1]] = kind(low, high, log=bool(found[4]))
                except ValueError as error:
                    raise InputError(f"--search {argument}: {error}") from None
            else:  # by index, since Optuna cannot choose among lists
                key, self._choices[key] = parse_choices(argument, "--search")
                count = len(self._choices[key])
                self.ranges[key] = distributions.CategoricalDistribution(range(count))

    def keys_at(self, point: dict[str, Any]) -> dict[str, Any]:
        return {k: self._choices[k][v] if k in self._choices else v for k, v in point.items()}

    def corners(self) -> list[dict[str, Any]]:
        """Single-key overrides for both ends of each range, and for every choice."""
        return [
            {key: value}
            for key, each in self.ranges.items()
            for value in self._choices.get(key) or (each.low, each.high)
        ]


def search(
    config: str,
    overrides: dict[str, Any],
    arguments: Sequence[str],
    trials: int,
    seeds: Sequence[int],
    out: Path,
    at_once: int,
) -> list[Trial]:
    def checked(key: str, value: Any) -> Any:
        source = overridden(read_source(config), overrides | {key: value})
        keys = flattened(validated(with_algorithm_and_length(source), None).model_dump())
        return {plain(name): each for name, each in keys.items()}.get(plain(key), value)

    base = validated(with_algorithm_and_length(overridden(read_source(config), overrides)), None)
    if base.needs_rewards and not base.has_env:
        raise InputError(
            "--search needs an env to score the trials in. The held-out error would only choose "
            "the one that copies the log best, which is the aim of bc alone."
        )
    space, tried = Space(arguments, checked), list[Trial]()
    for corner in space.corners():
        plan(config, overrides | corner, out / "none")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize")
    wave = -(-at_once // len(seeds))  # trials at a time
    for first in range(0, trials, wave):
        folders = [out / f"trial-{n:03d}" for n in range(first, min(first + wave, trials))]
        asked = [_ask(study, space, folder, list(arguments)) for folder in folders]
        keys = [space.keys_at(trial.params) for trial in asked]
        jobs: list[list[Job]] = [
            [plan(config, overrides | own | {"seed": s}, folder / f"seed{s}") for s in seeds]
            for folder, own in zip(folders, keys, strict=True)
        ]
        failed = finish([job for own in jobs for job in own], at_once)
        for trial, folder, own, its_jobs in zip(asked, folders, keys, jobs, strict=True):
            if any(job in failed for job in its_jobs):
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
                tried.append(Trial(folder, own, None))
            else:
                score = statistics.fmean(_merit(job) for job in its_jobs)
                study.tell(trial, score)
                tried.append(Trial(folder, own, score))
    return tried


def score_afresh(
    config: str,
    overrides: dict[str, Any],
    tried: Sequence[Trial],
    seeds: Sequence[int],
    at_once: int,
) -> list[tuple[Trial, list[float]]]:
    """Retrains the best trials on as many new seeds. Returns the scores of the runs that finish.

    The scores that selected these trials are biased upwards.
    """
    finished = [trial for trial in tried if trial.score is not None]
    winners = sorted(finished, key=lambda trial: -(trial.score or 0))[:WINNERS]
    others = [max(seeds) + 1 + index for index in range(len(seeds))]
    jobs = [
        [
            plan(config, overrides | trial.keys | {"seed": s}, trial.folder / f"seed{s}")
            for s in others
        ]
        for trial in winners
    ]
    failed = finish([job for own in jobs for job in own], at_once)
    scores = ([_merit(job) for job in own if job not in failed] for own in jobs)
    return list(zip(winners, scores, strict=True))


def _merit(job: Job) -> float:
    """The run's score; with no env, minus its held-out error."""
    run = Run(job.folder)
    return -run.metrics[-1][HELD_OUT_ERROR] if run.score is None else run.score


def _ask(study: optuna.Study, space: Space, folder: Path, arguments: list[str]) -> optuna.Trial:
    """The trial that the folder already holds, or a new one."""
    path = folder / "trial.json"
    if path.exists():
        stored = storage.read_json(path)
        if stored.get("search") != arguments:
            raise InputError(f"{folder} is of another search. Choose another --out.")
        study.enqueue_trial(stored["point"])
    study.sampler = optuna.samplers.TPESampler(seed=len(study.trials))
    trial = study.ask(space.ranges)
    folder.mkdir(parents=True, exist_ok=True)
    storage.write_json(path, {"search": arguments, "point": trial.params})
    return trial
