"""A run's folder: reading one back."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from oarlock.config import Config, files
from oarlock.config.checking import respelled
from oarlock.envs import Team
from oarlock.envs.codec import Codec
from oarlock.envs.sides import learning_team, seated_team
from oarlock.errors import InputError
from oarlock.runs import liveness, storage

FIXED_FILE = "fixed.safetensors"  # the run's own copy of its frozen opponents
_OF_THE_WHOLE = {
    "frame_shape": "frames are",
    "images": "images are",
    "seats": "the players that take turns are",
    "fixed_size": "the count of values that describe the fixed agents is",
    "state_size": "the size of the global state is",
}
_PER_AGENT = ("obs_sizes", "actions")
_LINE = TypeAdapter(dict[str, int | float])  # several times as fast as json and a check of types


class Run(os.PathLike[str]):
    """A folder that ``train`` wrote. It can be used wherever a path can."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        try:
            is_run = "run.json" in (file.name for file in self.path.iterdir())
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"There is no run folder at {self.path}.") from None
        except OSError as error:
            raise InputError(f"{self.path} cannot be read: {error.strerror}.") from None
        if not is_run:
            inside = sorted(str(file.parent) for file in self.path.glob("*/run.json"))
            hint = f" It holds these runs: {', '.join(inside[:5])}." if inside else ""
            raise InputError(f"{self.path} is not a run folder: it has no run.json.{hint}")
        self._about = storage.read_json(self.path / "run.json")

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The lines of ``metrics.jsonl``, bar any that a crash left unfinished or damaged."""
        return list(read_metrics(self))

    @property
    def score(self) -> float | None:
        """The last evaluation's return, as a mean over the agents that learn. None with no env."""
        scores = [line["eval/return"] for line in self.metrics if "eval/return" in line]
        return scores[-1] if scores else None


def found_in(name: str, search: Sequence[Path]) -> Path:
    """The run or file that a config names: in the working directory, or beside the config."""
    paths = [folder / Path(name).expanduser() for folder in (Path.cwd(), *search)]
    return next((path for path in paths if path.exists()), paths[0])


def read_metrics(run: Run) -> Iterator[dict[str, Any]]:
    """``Run.metrics``, one line at a time."""
    path, parse = run.path / "metrics.jsonl", _LINE.validator.validate_json
    if not path.exists():
        return
    with path.open("rb") as file:
        for text in file:
            try:
                line = parse(text, strict=True)
            except ValidationError:
                continue
            if "step" in line and text.endswith(b"\n"):
                yield line


def read_codec(run: Run) -> Codec:
    """The env's codec, which covers all its agents, including fixed ones."""
    return codec_in(run._about)


def codec_in(about: Mapping[str, Any]) -> Codec:
    codec = Codec.from_json(about.get("spaces", {}))
    codec.team = _as_seen(about, codec.team)
    return codec


def read_learners(run: Run) -> Team:
    """The team that the run's weights are for."""
    patterns = respelled(Config, files.read(run.path / "config.yaml")).get("fixed", ())
    team = learning_team(read_codec(run).team, map(str, patterns))
    return seated_team(team, run._about["seating"]) if team.seats else team


def as_the_run_saw(run: Run, team: Team) -> Team:
    return _as_seen(run._about, team)


def _as_seen(about: Mapping[str, Any], team: Team) -> Team:
    """Drops action bounds for format 1 runs, where agents shared actors regardless of bounds."""
    return replace(team, action_bounds=()) if about["format_version"] == 1 else team


def learned_offline(run: Run) -> bool:
    return bool(run._about.get("data", {}).get("alone"))


def code_folders(run: Run) -> list[Path]:
    """Where the user's own code was found when the run was trained."""
    folders = run._about.get("code_folders", [])
    if not (isinstance(folders, list) and all(isinstance(each, str) for each in folders)):
        raise storage.DamagedError(run.path / "run.json", "code_folders is not a list of paths")
    return [Path(folder) for folder in folders]


def has_ended(run: Run, last_line: dict[str, Any] | None = None) -> bool:
    """Whether it has reached its ``total_steps``, or a callback has stopped it."""
    total = files.read_with_places(run.path / "config.yaml")[0].get("total_steps")
    if last_line is None:
        last_line = (run.metrics or [{}])[-1]
    return liveness.ending(run.path, last_line, total) is not None


def policy_file(run: Run, best: bool = False) -> Path:
    path = run.path / ("best.safetensors" if best else "policy.safetensors")
    if not path.exists():
        what = "best policy: no env has scored it" if best else "policy: it was never saved"
        raise InputError(f"{run.path} has no {what}.")
    return path


def team_difference(one: Team, other: Team) -> str | None:
    """The first thing in which two teams differ, in words."""
    if one.names != other.names:
        shown = [
            t.names if len(t) < 7 else (*t.names[:3], "...", t.names[-1]) for t in (one, other)
        ]
        pairs = zip((one, other), shown, strict=True)
        return " against ".join(f"{len(t)} agents ({', '.join(names)})" for t, names in pairs)
    for index, name in enumerate(one.names):
        sizes, actions = ([getattr(t, k)[index] for t in (one, other)] for k in _PER_AGENT)
        if sizes[0] != sizes[1]:
            return f"{name} observes {sizes[0]} values against {sizes[1]}"
        if actions[0] != actions[1]:
            kinds = [
                f"{list(a.choices)} choices" if a.choices else f"{a.size} continuous actions"
                for a in actions
            ]
            return f"{name} has {kinds[0]} against {kinds[1]}"
    for field, words in _OF_THE_WHOLE.items():
        if (first := getattr(one, field)) != (second := getattr(other, field)):
            return f"{words} {first} against {second}"
    return None


def require_same_team(run: Run, config: Config, team: Team) -> None:
    trained = read_codec(run).team
    if difference := team_difference(trained, team):
        raise InputError(f"{config.env.id} has changed since {run.path} was trained: {difference}.")
