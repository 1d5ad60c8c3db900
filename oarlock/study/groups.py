"""Finds runs, and groups those that differ only in their seed. It imports no code of theirs."""

import hashlib
import json
import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from oarlock.config.changes import COMPUTING, env_difference, is_bookkeeping
from oarlock.config.checking import ALGORITHMS
from oarlock.config.names import flattened, is_within
from oarlock.config.stored import check_stored
from oarlock.errors import InputError
from oarlock.runs import liveness, storage
from oarlock.runs.changes import history
from oarlock.runs.migrate import as_comparable
from oarlock.runs.run import FIXED_FILE, Run, has_ended, read_metrics
from oarlock.runs.stored_config import read_keys
from oarlock.secrets import withheld
from oarlock.study.columns import Columns

_log = logging.getLogger("oarlock")


class Group(NamedTuple):
    label: str
    env: str
    runs: list[Columns]
    failed: Collection[int] = ()  # indices of the runs that ended in an error
    note: str = ""  # of the seeds that did not reach their end

    def unfailed(self, curves: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The runs' curves that have points, without those that failed unless all did."""
        having = {index: curve for index, curve in enumerate(curves) if len(curve)}
        return [x for index, x in having.items() if index not in self.failed] or [*having.values()]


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
    settings = {run: _settings(run, keys) for run, keys in configs.items()}
    for runs in _alike(settings):
        finer = {run: _settings(run, configs[run], COMPUTING) for run in runs}
        seeds = {frozenset(repr(configs[run].get("seed")) for run in own) for own in _alike(finer)}
        settings |= finer if len(seeds) == 1 else {}  # same seeds in each: a real grid, so split
    members = [runs for runs in _alike(settings) if any(metrics[run].names for run in runs)]
    by_rule = [set(run._about.get("by_rule", ())) for run in settings]
    own_labels = _labels([settings[runs[0]] for runs in members], set.intersection(*by_rule))
    if labels and len(labels) != len(members):
        found = "; ".join(own_labels)
        raise InputError(f"There are {len(labels)} labels for {len(members)} groups: {found}.")
    labels = labels or own_labels
    return [
        _group(label, str(envs[runs[0]].get("id")), runs, configs, metrics)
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
            found[run] = Columns(read_metrics(run))
            if not found[run].names:
                _log.warning("%s has no metrics yet, and is left out.", folder)
    if not any(columns.names for columns in found.values()):
        raise InputError("No run has any metrics yet.")
    return found


def _keys_of(run: Run) -> dict[str, Any]:
    """For our own algorithms, with the defaults of keys that are newer than the run."""
    keys = read_keys(run)[0]
    if str(keys.get("algorithm")) in ALGORITHMS:
        with suppress(InputError):
            return check_stored(keys).model_dump()
    return keys


def _alike(settings: dict[Run, dict[str, str]]) -> list[list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run, own in settings.items():
        groups.setdefault(json.dumps(own, sort_keys=True), []).append(run)
    return list(groups.values())


def _settings(run: Run, keys: dict[str, Any], also: Sequence[str] = ()) -> dict[str, str]:
    """Everything that affects the score, except the seed, as text."""
    settings = {}
    for key, value in as_comparable(flattened(keys), run).items():
        if key in also or not (key == "seed" or is_bookkeeping(key)):
            text = value if isinstance(value, str) else json.dumps(value, default=str)
            is_hidden = withheld(value, key=key) != value
            settings[key] = _short_digest(text.encode()) if is_hidden else text
    return settings | making_of(run)


def making_of(run: Run) -> dict[str, str]:
    """What can differ between runs of one config: change history, code, spaces, data, opponents."""
    facts = {"history": history(run)} if history(run) else {}
    for name, digest in run._about.get("code_digests", {}).items():
        file = PureWindowsPath(name).name  # the same code may lie in other folders
        facts[file] = " ".join(sorted([*facts.get(file, "").split(), digest[:6]]))
    facts["spaces"] = _short_digest(json.dumps(run._about.get("spaces")).encode())
    if data := run._about.get("data"):
        facts["data"] = data["digest"][:6]
    with suppress(storage.DamagedError):  # it has no frozen opponents
        weights = storage.read_arrays(run.path / FIXED_FILE)
        facts["opponents"] = f"{storage.checksum(weights):08x}"[:6]
    return facts


def _short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:6]


def _labels(settings: list[dict[str, str]], by_rule: set[str]) -> list[str]:
    """Labels each group by just enough keys to tell it apart.

    The algorithm comes first, and last the keys that a rule chose from the others.
    """
    shown: list[str] = []

    def kinds(keys: list[str]) -> int:
        return len({tuple(each.get(key) for key in keys) for each in settings})

    keys = dict.fromkeys(["algorithm", *(key for each in settings for key in each)])
    for key in sorted(keys, key=lambda key: any(is_within(key, each) for each in by_rule)):
        shown += [key] if kinds([*shown, key]) > kinds(shown) else []
    return [
        ", ".join(describe(key, each[key]) for key in shown if key in each)
        or algorithm_label(each.get("algorithm", ""))
        for each in settings
    ]


def describe(key: str, value: str) -> str:
    if key == "algorithm":
        return algorithm_label(value)
    return value if key == "history" else f"{key}={value}"


def algorithm_label(name: str) -> str:
    if ":" not in name:
        return "independent DDPG" if name.lower() == "iddpg" else name.upper()
    return name.rpartition(":")[2].removesuffix("Config") or name


def has_failed(run: Run) -> bool:
    is_noted = liveness.read_note(run.path).get("state") == "failed"
    return is_noted and not has_ended(run)


def failure_note(seed: Any, metrics: Columns) -> str:
    """The note for a failed seed. Its last score counts, since dropping it would bias the mean."""
    scored = metrics.select("step", "eval/return")
    if not len(scored):
        return f"Seed {seed} failed with no score, and is not counted."
    return f"Seed {seed} failed, and counts as it was at step {int(scored[-1, 0]):,}."


def _group(
    label: str,
    env: str,
    runs: list[Run],
    configs: dict[Run, dict[str, Any]],
    metrics: dict[Run, Columns],
) -> Group:
    """Groups one run per seed. If any has ended, runs that are still unfinished are left out."""
    ended = [run for run in runs if has_ended(run, metrics[run].last_line)]
    failed = [run for run in runs if has_failed(run)]
    by_seed, notes = dict[str, Run](), []
    for run in sorted(runs, key=lambda run: run not in ended):
        seed, steps = repr(configs[run].get("seed")), metrics[run].select("step")
        if seed in by_seed:
            _log.warning(
                "%s repeats the seed of %s, and is left out.", run.path, by_seed[seed].path
            )
            continue
        if run in failed:
            notes.append(failure_note(seed, metrics[run]))
        elif run not in ended:
            notes.append(f"Seed {seed} is not finished{', and is left out' if ended else ''}.")
        elif steps[-1, 0] < configs[run]["total_steps"]:
            notes.append(f"Seed {seed} was stopped early, at step {int(steps[-1, 0]):,}.")
        if len(steps) and (run in ended or run in failed or not ended):
            by_seed[seed] = run
    places = [index for index, run in enumerate(by_seed.values()) if run in failed]
    return Group(label, env, [metrics[run] for run in by_seed.values()], places, " ".join(notes))
