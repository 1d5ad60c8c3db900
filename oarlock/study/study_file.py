"""What a comparison holds: algorithms, tasks, and the keys of each pair. Nothing is run here."""

import functools
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from oarlock.config import Count, Number, files
from oarlock.config.checking import ALGORITHMS, respelled
from oarlock.config.composing import ENV_OPTIONS, Source, anchored, overridden
from oarlock.config.names import flattened
from oarlock.errors import InputError, suggest
from oarlock.runs.sources import read_layers
from oarlock.study.groups import algorithm_label
from oarlock.study.sweep import folder_name

DEFAULT_STEPS = 100_000
TASK_KEYS = ("id", *ENV_OPTIONS)  # the env keys that define a task
OVER_AGENTS = {"sum": "team_return", "mean": "return"}  # any other score is a measure
SUCCESS_RATE = "success_rate"
_log = logging.getLogger("oarlock")


def _by_name(given: Any) -> Any:
    """Converts a name or a list of names to a dict by name. A bare name maps to None."""
    given = [given] if isinstance(given, str) else given
    if isinstance(given, list):
        items = [each if isinstance(each, dict) else {str(each): None} for each in given]
        pairs = [pair for item in items for pair in item.items()]
    elif isinstance(given, dict):
        pairs = list(given.items())
    else:
        raise ValueError("should be a list of names, or names with their keys")
    folders = [folder_name(str(name).lower(), {}) for name, _ in pairs]
    for (name, _), folder in zip(pairs, folders, strict=True):
        if folders.count(folder) > 1 or not folder.strip("."):
            raise ValueError(f"needs a name of its own for each, and has {str(name)!r}")
    return {str(name): value for name, value in pairs}


Named = Annotated[dict[str, Any], BeforeValidator(_by_name)]


class _Part(BaseModel):
    """A part of the file. What it does not declare are config keys."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False, coerce_numbers_to_str=True)

    def keys(self) -> dict[str, Any]:
        return files.merge({}, self.model_extra or {})


class Published(_Part):
    model_config = ConfigDict(extra="forbid")

    source: str
    scores: dict[str, float | str]


class _Pair(_Part):
    extends: str | None = None


class _Algorithm(_Pair):
    steps_factor: Number = Field(1, gt=0)


class _Task(_Part):
    score: str | None = None
    reference: Number | None = None
    suite: str = "oarlock"
    pairs: Named = Field(default_factory=dict)
    published: Annotated[
        list[Published], BeforeValidator(lambda given: [given] if type(given) is dict else given)
    ] = Field(default_factory=list)


class _Study(_Pair):
    algorithms: Named = Field(min_length=1)
    tasks: Named = Field(default_factory=dict)
    seeds: str | list[Annotated[Count, Field(ge=0)]] = "3"
    episodes: Count = Field(100, ge=1, le=10**6)
    score: str = "sum"


class Task(NamedTuple):
    name: str
    score: str
    published: list[Published]
    pairs: dict[str, Source | None]  # by algorithm; None: the file skips it
    reference: float | None  # the score that counts as 1 when it is normalised
    suite: str  # marl-eval's "environment"

    @property
    def measure(self) -> str | None:
        return None if self.score in OVER_AGENTS else self.score

    def score_in(self, result: Mapping[str, Any]) -> float:
        """``result`` is an evaluation's. A measure that no episode gave is 0."""
        if self.measure in result.get("undefined_measures", ()):
            raise InputError(f"{self.name}: {self.measure} is NaN or infinite in some episode.")
        if self.measure:
            return result["measures"].get(self.measure, 0.0)
        return result[OVER_AGENTS[self.score]]


class Study(NamedTuple):
    tasks: list[Task]
    seeds: str  # as --seeds takes them
    episodes: int


def is_study_file(word: str) -> bool:
    """As opposed to a config, which names one algorithm."""
    if Path(word).expanduser().is_file():
        keys = files.read_with_places(files.find(word))[0]
        return bool({"algorithms", "tasks"} & {*map(str.lower, keys)})
    return False


def read_study(
    given: Path | Mapping[str, Any], options: Mapping[str, Any], overrides: Mapping[str, Any]
) -> Study:
    """``options`` replace the study's own keys, and ``overrides`` are config keys for all runs."""
    keys = files.read_with_places(given)[0] if isinstance(given, Path) else given
    folder = given.parent if isinstance(given, Path) else Path()
    study = _checked(_Study, respelled(_Study, keys) | dict(options), "")
    algorithms = {
        _label(name): _algorithm(name, entry, folder) for name, entry in study.algorithms.items()
    }
    if len({*map(str.lower, algorithms)}) < len(study.algorithms):
        raise InputError("Two algorithms have the same name. A study file can name them apart.")
    if study.tasks and "id" in _split_env(overrides)[0]:
        raise InputError("env.id would replace every task. Name the envs as tasks.")
    entries = study.tasks or _tasks_of(list(algorithms.values()), study, overrides, folder)
    tasks = []
    for name, entry in entries.items():
        task = _task(name, entry, folder)
        own = {key.lower(): value for key, value in task.pairs.items()}
        for unknown in sorted(own.keys() - {label.lower() for label in algorithms}):
            raise InputError(
                f"tasks.{name}.pairs: the study has no {unknown!r}. {suggest(unknown, algorithms)}"
            )
        pairs: dict[str, Source | None] = dict.fromkeys(algorithms)
        for label, algorithm in algorithms.items():
            if (entry := own.get(label.lower())) != "skip":
                entry = {"extends": entry} if isinstance(entry, str) else entry
                pair = _checked(_Pair, entry or {}, f"tasks.{name}.pairs.{label}.")
                parts = (study, algorithm, task, pair)
                pairs[label] = _composed(f"{label} on {name}", *parts, overrides, folder)
        score = task.score or study.score
        tasks.append(Task(name, score, task.published, pairs, task.reference, task.suite))
    seeds = study.seeds if isinstance(study.seeds, str) else "".join(f"{s}," for s in study.seeds)
    return Study(tasks, seeds, study.episodes)


P = TypeVar("P", bound=_Part)


def _checked(kind: type[P], keys: Any, where: str) -> P:
    if not isinstance(keys, Mapping):
        raise InputError(f"{where[:-1]} should be a name or a group of keys, not {keys!r:.80}.")
    try:
        return kind.model_validate(respelled(kind, keys))
    except ValidationError as error:
        fault = error.errors()[-1]
        key = where + ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
        problem = fault["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
        raise InputError(f"The study's key {key}: {problem}.") from None


def _label(name: str) -> str:
    if name.lower().endswith((".yaml", ".yml", ".json")):
        return Path(name).stem
    if ":" in name and name.rpartition(":")[2].isidentifier():
        return algorithm_label(name)
    return name.upper() if name.lower() in ALGORITHMS else name


def _is_config(name: str, folder: Path) -> bool:
    return name.lower() in files.shipped() or (folder / Path(name).expanduser()).is_file()


def _extending(config: str | None, folder: Path, keys: Mapping[str, Any]) -> Source:
    """Reads ``keys`` as if from a config in the study's folder that extends ``config``."""
    return read_layers(files.chain(files.Layer({"extends": config, **keys}, folder)))


def _env_of(config: str, folder: Path) -> dict[str, Any]:
    """A config's task keys, with code paths resolved so that every algorithm finds them."""
    source = _extending(config, folder, {})
    return anchored(_split_env(source.keys)[0], source.search, [folder.resolve(), Path.cwd()])


def _short(env_id: str) -> str:
    return Path(env_id).name if ".py:" in env_id else env_id


def _algorithm(name: str, entry: Any, folder: Path) -> _Algorithm:
    keys = entry if isinstance(entry, dict) else {}
    what = entry if isinstance(entry, str) else name
    algorithm = _checked(_Algorithm, {} if entry is what else entry or {}, f"algorithms.{name}.")
    if "algorithm" in map(str.lower, map(str, keys)):
        return algorithm
    if what.lower() in ALGORITHMS or (":" in what and not _is_config(what, folder)):
        return algorithm.model_copy(update={"algorithm": what})
    if not (algorithm.extends or _is_config(what, folder)):
        raise InputError(
            f"{what!r} is no algorithm, shipped config or file. "
            + suggest(what, [*ALGORITHMS, *files.shipped()])
        )
    # If the entry is named after an algorithm, that overrides the algorithm of the config it
    # extends.
    named = {"algorithm": name} if name.lower() in ALGORITHMS else {}
    return algorithm.model_copy(update={"extends": algorithm.extends or what, **named})


def _task(name: str, entry: Any, folder: Path) -> _Task:
    what = entry if isinstance(entry, str) else name
    task = _checked(_Task, {} if entry is what else entry or {}, f"tasks.{name}.")
    keys = task.keys()
    if isinstance(keys.get("env"), str):
        keys["env"] = {"id": keys["env"]}
    base: dict[str, Any] = {"env": {"id": what}}
    if "id" not in _split_env(keys)[0] and _is_config(what, folder):
        source = _extending(what, folder, {})
        fixed = {k: v for k, v in source.keys.items() if str(k).lower() == "fixed"}
        base = anchored(fixed, source.search, [folder.resolve(), Path.cwd()])
        base["env"] = _env_of(what, folder)
    own = task.model_dump(include=set(_Task.model_fields))
    return _Task.model_validate(files.merge(base, keys) | own)


def _tasks_of(
    algorithms: list[_Algorithm], study: _Study, overrides: Mapping[str, Any], folder: Path
) -> dict[str, Any]:
    """The default tasks: the shared ``env.id`` if there is one, or else each config's env."""
    if "id" in (shared := _split_env(files.merge(study.keys(), overrides))[0]):
        return {str(shared["id"]): None}
    tasks: dict[str, Any] = {}
    for config in filter(None, (each.extends or study.extends for each in algorithms)):
        env = _env_of(config, folder)
        if "id" in env and tasks.setdefault(_short(str(env["id"])), {"env": env}) != {"env": env}:
            raise InputError(
                f"The configs play {env['id']} with different env keys. Name the task: an env, or "
                "the config whose env all should play."
            )
    if not tasks:
        raise InputError("Name a task: with --task ENV, or under `tasks` in a study file.")
    return tasks


def _split_env(keys: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The env keys that decide what is played, and all the other keys."""
    rest = files.merge({"env": {}}, keys)
    env = rest["env"] if isinstance(rest["env"], dict) else {}
    played = [key for key in env if str(key).lower() in TASK_KEYS]
    return {key.lower(): env.pop(key) for key in played}, rest


def _composed(
    name: str,
    study: _Study,
    algorithm: _Algorithm,
    task: _Task,
    pair: _Pair,
    overrides: Mapping[str, Any],
    folder: Path,
) -> Source:
    """The base config, overridden in turn by the study, the algorithm, the task and the pair."""
    config = pair.extends or algorithm.extends or study.extends
    last = files.merge(pair.keys(), overrides)
    ours, theirs, settled = (
        {key.lower(): value for key, value in flattened(keys).items()}
        for keys in (algorithm.keys(), task.keys(), last)
    )
    for key in sorted(ours.keys() & theirs.keys() - settled.keys()):
        if ours[key] != theirs[key]:
            raise InputError(
                f"{name}: the algorithm has {key}={ours[key]!r}, and the task {theirs[key]!r}. "
                "Give the one that you mean under the task's `pairs`."
                + " An algorithm's steps_factor multiplies a task's steps."
                * (key == "total_steps")
            )
    if _split_env(algorithm.keys())[0] or _split_env(pair.keys())[0]:
        raise InputError(
            f"{name}: only a task can set env.{', env.'.join(TASK_KEYS)}, so that all the "
            "algorithms play the same. Make it a task of its own."
        )
    layers = [study.keys(), algorithm.keys(), task.keys()]
    named = {k: v for keys in (*layers, last) for k, v in keys.items() if k.lower() == "algorithm"}
    source = _extending(config, folder, named)
    own_env, keys = _split_env(source.keys)
    source = source._replace(keys=files.merge({"total_steps": DEFAULT_STEPS}, keys))
    source = functools.reduce(overridden, layers, source)
    with suppress(ValidationError):  # checking the config will name the fault
        steps = TypeAdapter(Count).validate_python(source.keys["total_steps"])
        source.keys["total_steps"] = round(steps * algorithm.steps_factor)
    source = overridden(source, last)
    if "seed" in map(str.lower, files.merge(files.merge(study.keys(), task.keys()), last) | ours):
        raise InputError("Give the seeds with --seeds or `seeds`, not with seed.")
    env = _split_env(source.keys)[0]
    if env.get("id") == own_env.get("id"):
        for key in sorted(own_env.keys() - env.keys()):
            _log.warning("%s plays the task's env, without env.%s of %s.", name, key, config)
    return source
