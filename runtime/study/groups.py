"""Finds runs, and groups those that differ only in their seed. It imports no code of theirs."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from oarlock.config import files
from oarlock.config.checking import ALGORITHMS
from oarlock.config.stored import check_stored
from oarlock.errors import InputError
from oarlock.runs.changes import COMPUTING, env_difference, flattened, is_bookkeeping
from oarlock.runs.run import Run, is_finished, read_metrics
from oarlock.study.columns import Columns

_log = logging.getLogger("oarlock")


class Group(NamedTuple):
    label: str
    env: str
    runs: list[Columns]


def find_groups(paths: Sequence[Path], labels: Sequence[str], mix_envs: bool) -> list[Group]:
    metrics = _find_runs(paths)
    configs = {run: _keys_of(run) for run in metrics}
    envs: dict[Run, Any] = {
        run: keys.get("env") if isinstance(keys.get("env"), dict) else {}
        for run, keys in configs.items()
    }
    first = next(iter(configs))
    for run in configs:
        if not mix_envs and (difference := env_difference(envs[first], envs[run])):
            raise InputError(
                f"{first.path} and {run.path} cannot be compared: {difference}. Plot them apart, "
                "or pass --mix-envs."
            )
    settings = {run: _settings(keys) for run, keys in configs.items()}
    for runs in _alike(settings):
        finer = {run: _settings(configs[run], COMPUTING) for run in runs}
        seeds = {frozenset(repr(configs[run].get("seed")) for run in own) for own in _alike(finer)}
        settings |= finer if len(seeds) == 1 else {}  # the same seeds on each: a grid over these
    members = _alike(settings)
    if labels and len(labels) != len(members):
        found = "; ".join(_labels([settings[runs[0]] for runs in members]))
        raise InputError(f"There are {len(labels)} labels for {len(members)} groups: {found}.")
    labels = labels or _labels([settings[runs[0]] for runs in members])
    return [
        Group(label, str(envs[runs[0]].get("id")), _usable(runs, configs, metrics))
        for label, runs in zip(labels, members, strict=True)
    ]


def _find_runs(paths: Sequence[Path]) -> dict[Run, Columns]:
    found: dict[Run, Columns] = {}
    seen: set[Path] = set()
    for path in paths:
        inside = sorted(file.parent for file in path.rglob("run.json")) if path.is_dir() else []
        if not inside:
            raise InputError(f"There is no run in or under {path}.")
        for folder in inside:
            if folder.resolve() in seen:
                continue
            seen.add(folder.resolve())
            run = Run(folder)
            if (columns := Columns(read_metrics(run))).names:
                found[run] = columns
            else:
                _log.warning("%s has no metrics yet, and is left out.", folder)
    if not found:
        raise InputError("No run has any metrics yet.")
    return found


def _keys_of(run: Run) -> dict[str, Any]:
    """For our own algorithms, with the defaults of keys that are newer than the run."""
    keys = files.read(run.path / "config.yaml")
    if str(keys.get("algorithm")) in ALGORITHMS:
        with suppress(InputError):
            return check_stored(keys).model_dump()
    return keys


def _alike(settings: dict[Run, dict[str, str]]) -> list[list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run, own in settings.items():
        groups.setdefault(json.dumps(own, sort_keys=True), []).append(run)
    return list(groups.values())


def _settings(keys: dict[str, Any], also: Sequence[str] = ()) -> dict[str, str]:
    """The keys that decide the score, bar the seed, as text."""
    return {
        key: value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in flattened(keys).items()
        if key in also or not (key == "seed" or is_bookkeeping(key))
    }


def _labels(settings: list[dict[str, str]]) -> list[str]:
    """Names each group by few keys: another algorithm's other defaults need no mention."""
    shown: list[str] = []

    def kinds(keys: list[str]) -> int:
        return len({tuple(each.get(key) for key in keys) for each in settings})

    for key in dict.fromkeys(["algorithm", *(key for each in settings for key in each)]):
        shown += [key] if kinds([*shown, key]) > kinds(shown) else []
    return [
        ", ".join(
            algorithm_label(each[key]) if key == "algorithm" else f"{key}={each[key]}"
            for key in shown or ["algorithm"]
            if key in each
        )
        for each in settings
    ]


def algorithm_label(name: str) -> str:
    if ":" not in name:
        return "independent DDPG" if name.lower() == "iddpg" else name.upper()
    return name.rpartition(":")[2].removesuffix("Config") or name


def _usable(
    runs: list[Run], configs: dict[Run, dict[str, Any]], metrics: dict[Run, Columns]
) -> list[Columns]:
    """One run for each seed; and if some are finished, only those."""
    finished, by_seed = [run for run in runs if is_finished(run)], dict[str, Run]()
    for run in runs:
        seed = repr(configs[run].get("seed"))
        steps, last = configs[run].get("total_steps"), metrics[run].select("step")[-1, 0]
        if run not in finished:
            _log.warning("%s is not finished%s.", run.path, ", and is left out" * bool(finished))
        elif isinstance(steps, int) and last < steps:
            _log.warning("%s was stopped early, and counts as it was at step %d.", run.path, last)
        if (run in finished or not finished) and by_seed.setdefault(seed, run) is not run:
            _log.warning(
                "%s repeats the seed of %s, and is left out.", run.path, by_seed[seed].path
            )
    return [metrics[run] for run in by_seed.values()]
