"""Copies of the metrics for TensorBoard and Weights & Biases. A failing one is only dropped."""

import logging
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

from oarlock.config import Config
from oarlock.runs.run import Run

Line = dict[str, Any]


class Tracker(Protocol):
    def start(self, lines: list[Line]) -> None:
        """Opens, given the lines that the run already has."""

    def write(self, line: Line) -> None: ...

    def close(self) -> None: ...


class TensorBoard:
    """Written from our own thread: tensorboardX's dies on a full disk, and then blocks for ever."""

    def __init__(self, run: Run) -> None:
        self._folder = run.path / "tensorboard"

    def start(self, lines: list[Line]) -> None:
        """Old events may lack lines, or have some that were dropped, so they are written anew."""
        from tensorboardX.event_file_writer import EventsWriter

        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(exist_ok=True)
        self._events = EventsWriter(str(self._folder / "events"))
        self._began = time.time() - (lines[-1].get("seconds", 0) if lines else 0)
        for line in lines:
            self.write(line)

    def write(self, line: Line) -> None:
        from tensorboardX.proto.event_pb2 import Event

        event = Event(wall_time=self._began + line.get("seconds", 0), step=line["step"])
        for name in sorted(line.keys() - {"step"}):
            event.summary.value.add(tag=name, simple_value=line[name])
        self._events.write_event(event)
        self._events.flush()

    def close(self) -> None:
        self._events.close()


class WeightsAndBiases:
    """The run's id is kept in run.json, so that a resumed run goes on under it."""

    def __init__(self, run: Run, config: Config) -> None:
        self._run, self._config = run, config
        self._was_on = (run.path / "wandb").exists()

    def start(self, lines: list[Line]) -> None:
        import wandb

        options = self._config.wandb.model_dump(exclude_none=True)
        self._remote = wandb.init(
            **{"name": self._run.path.resolve().name, **options},
            id=self._run._about["id"],
            resume="allow",
            dir=self._run.path,
            config=self._config.model_dump(exclude={"wandb"}),
            reinit="create_new",
            settings=wandb.Settings(console="off", quiet=True),
        )
        # Online, it says which step it takes next, and gets any lines that a kill kept from it.
        known = self._remote.step if self._remote.resumed else 0
        self._next_step = (
            lines[-1]["step"] + 1 if lines and self._remote.offline and self._was_on else known
        )
        for line in lines:
            self.write(line)

    def write(self, line: Line) -> None:
        if line["step"] >= self._next_step:
            self._remote.log(dict(line), step=line["step"], commit=True)

    def close(self) -> None:
        self._remote.finish()


class Trackers:
    def __init__(self, trackers: Sequence[Tracker] = ()) -> None:
        self._working = list(trackers)

    @classmethod
    def of(cls, run: Run, config: Config) -> "Trackers":
        extra = [WeightsAndBiases(run, config)] if config.wandb.project else []
        return cls([TensorBoard(run), *extra])

    def start(self, lines: list[Line]) -> None:
        self._each("start", lines)

    def write(self, line: Line) -> None:
        self._each("write", line)

    def close(self) -> None:
        self._each("close")

    def _each(self, method: str, *arguments: Any) -> None:
        for tracker in list(self._working):
            try:
                getattr(tracker, method)(*arguments)
            except Exception as error:
                self._working.remove(tracker)
                with suppress(Exception):
                    tracker.close()
                logging.getLogger("oarlock").warning(
                    "%s failed, and the run goes on without it: %s", type(tracker).__name__, error
                )
