"""A run's folder: claiming a new one, and reading one back."""

import json
import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from oarlock.config import Config, files
from oarlock.config.checking import ALGORITHMS, check
from oarlock.envs import Codec, names_outside_code
from oarlock.errors import InputError
from oarlock.training import storage
from oarlock.versions import installed_versions


class UntrustedCodeError(InputError):
    """A stored run names code outside Oarlock, and nobody has agreed to run it."""

    def __init__(self, run: Path, names: Sequence[str]) -> None:
        self.question = f"{run} would run code that is not Oarlock's: {', '.join(names)}."
        super().__init__(f"{self.question} If you trust it, pass --trust (in Python, trust=True).")


class Run(os.PathLike[str]):
    """A folder that ``train`` wrote. It can be used wherever a path can."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not self.path.is_dir():
            raise InputError(f"There is no run folder at {self.path}.")
        if not (self.path / "run.json").exists():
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
        """The lines of ``metrics.jsonl``, bar one that a killed run left unfinished."""
        text = (self.path / "metrics.jsonl").read_text(encoding="utf-8")
        return [json.loads(line) for line in text.split("\n")[:-1]]

    @property
    def score(self) -> float | None:
        """The last evaluation's return, as a mean over agents."""
        scores = [line["eval/return"] for line in self.metrics if "eval/return" in line]
        return scores[-1] if scores else None


def read_config(run: Run, trust: bool, needs_env: bool) -> Config:
    """The run's config. Code that it names is imported only on trust."""
    keys = files.read(run.path / "config.yaml")
    algorithm = keys.get("algorithm")
    if (
        not trust
        and isinstance(algorithm, str)
        and algorithm not in ALGORITHMS
        and ":" in algorithm
    ):
        env = keys.get("env")
        env_id = str(env.get("id")) if isinstance(env, dict) else ""
        also = [env_id] if needs_env and names_outside_code(env_id) else []
        raise UntrustedCodeError(run.path, [algorithm, *also])
    config = check(keys, code_folders(run))
    names = config.outside_code()
    if needs_env and names_outside_code(config.env.id):
        names = [*names, config.env.id]
    if names and not trust:
        raise UntrustedCodeError(run.path, names)
    return config


def read_codec(run: Run) -> Codec:
    return Codec.from_json(run._about.get("spaces", {}))


def code_folders(run: Run) -> list[Path]:
    """Where the user's own code was found when the run was trained."""
    return [Path(folder) for folder in run._about.get("code_folders", [])]


def refuse_if_taken(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(
            f"{folder} already exists, and is never overwritten. Choose another --out."
        )


def create_run(
    out: Path | None, name: str, config: Config, codec: Codec, search: Sequence[Path]
) -> Run:
    """Claims ``out``, or else the first free one of runs/NAME-seedN, runs/NAME-seedN-2, ..."""
    text = files.dump(config.model_dump())
    stem = f"runs/{name}-seed{config.seed}"
    for attempt in count(1):
        folder = out or Path(stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            _claim(folder, text)
            break
        except InputError:
            if out or not folder.exists() or attempt > 100_000:
                raise
    outside = config.algorithm not in ALGORITHMS or config.outside_code()
    folders = search if outside or names_outside_code(config.env.id) else []
    about = {
        "versions": installed_versions(),
        "spaces": codec.to_json(),
        "code_folders": [str(path) for path in folders],
    }
    storage.write_json(folder / "run.json", about)
    return Run(folder)


def _claim(folder: Path, config_text: str) -> None:
    refuse_if_taken(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "config.yaml").open("x", encoding="utf-8") as file:  # one of two racers wins
            file.write(config_text)
    except OSError as error:
        raise InputError(f"The run folder {folder} cannot be made: {error.strerror}.") from None
