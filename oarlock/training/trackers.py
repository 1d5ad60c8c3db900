"""Sends metrics to TensorBoard and Weights & Biases. A tracker that fails is disabled."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

from oarlock import secrets
from oarlock.config import Config
from oarlock.config.checking import ALGORITHMS, config_class, key_names
from oarlock.runs.run import Run

Line = dict[str, Any]


class Tracker(Protocol):
    def start(self, lines: list[Line]) -> None:
        """Opens, given the lines that the run already has."""

    def write(self, line: Line) -> None: ...

    def close(self) -> None: ...


class TensorBoard:
    """Writes synchronously: on a full disk, tensorboardX's thread dies and writes block forever."""

    def __init__(self, run: Run) -> None:
        self._folder, self._is_old = run.path / "tensorboard", run._about["format_version"] < 3

    def start(self, lines: list[Line]) -> None:
        """Rewrites the event file, which may lack lines or hold some that a resume discarded."""
        from tensorboardX.event_file_writer import EventsWriter

        self._folder.mkdir(exist_ok=True)
        events = sorted(self._folder.glob("events.out.tfevents.*"))
        # Delete only our files, since the user may write here too. Before format 3 ours had no
        # suffix, and was the first file.
        ours = [path for path in events if path.suffix == ".oarlock"]
        for path in ours or (events[:1] if self._is_old else []):
            with suppress(OSError):  # it is open on Windows
                path.unlink()
        self._events = EventsWriter(str(self._folder / "events"), ".oarlock")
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


def shareable(config: Config) -> dict[str, Any]:
    """The config to upload. Hides text outside Oarlock's own keys, since it may be a password."""
    ours = {name for algorithm in ALGORITHMS for name in key_names(config_class(algorithm))}
    ours = (ours | {"env.wrappers.id"}) - {"cluster.address", "cluster.key", "cluster.host"}

    def hides(key: str, value: Any) -> bool:
        is_number = isinstance(value, int | float | None)
        is_ours = key in ours or key.startswith(("fixed.", "eval.sides."))
        return secrets.is_secret(key, value) or not (is_number or is_ours)

    return secrets.withheld(config.model_dump(exclude={"wandb"}), hides)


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
            config=shareable(self._config),
            reinit="create_new",
            # Turn off metadata and code: they would upload the command line and uncommitted
            # changes.
            settings=wandb.Settings(
                console="off", quiet=True, x_disable_meta=True, save_code=False, disable_git=True
            ),
        )
        # Online, wandb reports the next step it expects, so lines lost when the run was killed are
        # sent again.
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
