"""The best-scoring weights so far: the whole run's, and each side's in a competitive task."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oarlock.config import Config
from oarlock.envs.sides import fixed_agents
from oarlock.errors import InputError
from oarlock.runs import storage
from oarlock.runs.run import Run, read_codec
from oarlock.runs.scoring import learning_sides


class _Kept(NamedTuple):
    path: Path
    agents: list[str]  # the side's agents; empty for the whole run


class BestPolicies:
    def __init__(self, run: Run, config: Config) -> None:
        names = read_codec(run).team.names
        learners, sides = (
            np.array(names)[~fixed_agents(names, config.fixed)],
            learning_sides(config, names),
        )
        self._files = {"eval/return": _Kept(run.path / "best.safetensors", [])}  # by their metric
        for side, chosen in sides.items() if len(sides) > 1 else ():
            path = run.path / f"best-{re.sub(r'[^0-9A-Za-z-]', '_', side)[:24]}.safetensors"
            if any(str(path).lower() == str(kept.path).lower() for kept in self._files.values()):
                path = path.with_stem(f"{path.stem}-{len(self._files)}")
            self._files[f"eval/side/{side}"] = _Kept(path, learners[chosen].tolist())
        self._notes = {metric: _notes_of(kept) for metric, kept in self._files.items()}

    def keep(
        self,
        metrics: Mapping[str, float],
        step: int,
        write: Callable[..., None],
    ) -> None:
        """Calls ``write(path, **notes)`` for each of ``metrics`` that is the highest so far."""
        if "eval/best_step" in metrics:  # of a zero-sum game, where no one score ranks policies
            if metrics["eval/best_step"] == step > self._notes["eval/return"].get("step", -1):
                self._notes["eval/return"] = {"score": metrics["eval/return"], "step": step}
                write(self._files["eval/return"].path, **self._notes["eval/return"])
            return
        for metric, kept in self._files.items():
            if metrics.get(metric, -np.inf) > self._notes[metric].get("score", -np.inf):
                notes: dict[str, Any] = {"score": metrics[metric], "step": step}
                notes |= {"agents": kept.agents} if kept.agents else {}
                self._notes[metric] = notes
                write(kept.path, **notes)

    def of_sides(self) -> list[tuple[Sequence[str], Path]]:
        """(agents, file) for each side whose best step differs from the whole run's."""
        step = self._notes["eval/return"].get("step")
        return [
            (kept.agents, kept.path)
            for metric, kept in self._files.items()
            if self._notes[metric].get("step", step) != step
        ]


def _notes_of(kept: _Kept) -> dict[str, float]:
    """The file's notes. Empty if it is missing, or was saved under a different ``eval.sides``."""
    with suppress(InputError):
        notes = storage.read_arrays_and_notes(kept.path)[1]
        if notes.get("agents", []) == kept.agents:
            return notes
    return {}
