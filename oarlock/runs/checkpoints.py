"""A run's checkpoints: adding one, pruning the oldest, and finding the latest intact one."""

import logging
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from oarlock.errors import InputError
from oarlock.runs import storage
from oarlock.runs.journal import Journal, Segment

_log = logging.getLogger("oarlock")


class Checkpoint(NamedTuple):
    step: int
    state: dict[str, Any]
    replay_is_whole: bool


def stored(folder: Path) -> dict[int, Path]:
    """The checkpoints by step, oldest first."""
    paths = [path for path in folder.glob("step-*") if re.fullmatch(r"step-\d{12}", path.name)]
    return {int(path.name.removeprefix("step-")): path for path in sorted(paths)}


def latest(folder: Path) -> Checkpoint | None:
    """The newest intact checkpoint, or else the newest one whose only damage is to its replay."""
    faults: dict[int, InputError] = {}
    best = None
    for step, path in reversed(stored(folder).items()):
        try:
            state = storage.read_state(path)
            best = best or Checkpoint(step, state, False)
            Journal(folder / "replay").check(state["segments"])
        except InputError as error:
            faults[step] = error
        else:
            best = Checkpoint(step, state, True)
            break
    if faults and best is None:
        raise InputError(
            f"No checkpoint can be read. {next(iter(faults.values()))} A new run can still start "
            f"from the policy: init.policy={folder.parent}"
        )
    for step, fault in faults.items():
        if best and step > best.step:
            _log.warning("%s Going back to the checkpoint of step %d.", fault, best.step)
        elif best and step == best.step:
            _log.warning("%s The replay goes on without the rows that are lost.", fault)
    return best


class Checkpoints:
    """Writes checkpoints atomically: each is synced, then renamed, and then old ones are pruned."""

    def __init__(self, folder: Path, keep: int, journal: Journal) -> None:
        self.folder, self.keep, self.journal = folder, keep, journal
        self.last_step: int | None = None
        self._segments: dict[int, list[Segment]] = {}  # the replay segments of each checkpoint

    def go_on_from(self, step: int) -> None:
        """Resumes from ``step``. Later checkpoints were found damaged, and are renamed aside."""
        self.last_step = step
        for other, path in stored(self.folder).items():
            if other > step:
                aside = path.with_name(f"damaged-{path.name}")
                shutil.rmtree(aside, ignore_errors=True)
                storage.rename(path, aside)
            else:
                with suppress(InputError):
                    state = storage.read_json(path / "state.json", sealed=True)["state"]
                    self._segments[other] = [Segment(*each) for each in state["segments"]]

    def keep_up(self) -> None:
        """Writes replay segments as they fill, so that a checkpoint has little left to write."""
        while self.journal.is_behind():
            self._prune()
            self.journal.write_next()

    def add(self, step: int, state: dict[str, Any]) -> None:
        self.journal.write_all()
        partial = self.folder / ".partial"
        try:
            partial.mkdir(parents=True, exist_ok=True)
            segments = [list(segment) for segment in self.journal.segments]
            storage.write_state(partial, {**state, "segments": segments})
            storage.rename(partial, self.folder / f"step-{step:012d}")
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        storage.sync_folder(self.folder)
        self.last_step, self._segments[step] = step, list(self.journal.segments)
        self._prune()

    def _prune(self) -> None:
        for step, path in list(stored(self.folder).items())[: -self.keep]:
            self._segments.pop(step, None)
            shutil.rmtree(path, ignore_errors=True)  # if open on Windows, a later prune removes it
        self.journal.prune([segment for each in self._segments.values() for segment in each])
