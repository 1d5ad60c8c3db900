"""Gathers what happens between log lines, and writes it to metrics.jsonl and the trackers."""

import json
import math
import os
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from oarlock.backend.waiting import clock
from oarlock.errors import InputError
from oarlock.runs import storage
from oarlock.runs.liveness import HELD_OUT_ERROR, is_scored
from oarlock.runs.run import Run
from oarlock.sampling.evaluation import per_side
from oarlock.sampling.experience import Experience
from oarlock.state import Names, Stateful
from oarlock.training.progress import Progress
from oarlock.training.trackers import Trackers

RECENT_EPISODES = 100  # the moving average on the progress bar


class MetricsLog(Stateful):
    saved_fields: Names = (
        *("step", "previous_step", "line_step", "episodes"),
        *("return_sum", "return_count", "sums", "counts"),
    )
    not_saved: Names = (
        *("run", "names", "progress", "sides", "recent"),
        *("_started", "_last_line", "_line_time", "_trackers", "is_zero_sum"),
    )

    def __init__(
        self,
        run: Run,
        names: Sequence[str],
        progress: Progress,
        sides: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """``names`` are the learning agents. ``sides`` maps each side to a mask over them."""
        self.run, self.names, self.progress, self.sides = run, names, progress, sides or {}
        self.step = self.previous_step = self.episodes = 0
        self.recent: deque[np.ndarray] = deque(maxlen=RECENT_EPISODES)
        self._started, self._last_line = clock(), dict[str, Any]()
        self._trackers = Trackers()
        self.is_zero_sum = False  # then the mean return in training says nothing, and is not shown
        self._start_interval()

    def open(self, trackers: Trackers) -> None:
        """Drops the lines past ``step``, which the run is about to write again."""
        kept = [line for line in self.run.metrics if line["step"] <= self.step]
        self._rewrite(kept)
        if kept and kept[-1]["step"] == self.step:
            self._start_interval()
        self._trackers = trackers
        trackers.start(kept)
        self.progress.start(self.step)

    def add(self, step: int, returns: list[np.ndarray], updates: list[dict[str, float]]) -> None:
        self.previous_step, self.step = self.step, step
        if returns:
            self.episodes += len(returns)
            self.recent.extend(returns)
            self.return_sum += np.sum(returns, axis=0)
            self.return_count += len(returns)
        for update in updates:
            for name, value in update.items():
                self.sums[name] = self.sums.get(name, 0.0) + float(value)
                self.counts[name] = self.counts.get(name, 0) + 1

    def add_info(self, keys: Sequence[str], rollout: Sequence[Experience]) -> None:
        """An env that has no info, such as a batched one, may have a measure of that name."""
        for key, experience in product(keys, rollout):
            name, measures = f"info/{key}", experience.step.measures or {}
            values = measures.get(name, measures.get(key, np.zeros(0)))
            if (given := values[np.isfinite(values)]).size:
                self.sums[name] = self.sums.get(name, 0.0) + float(given.sum())
                self.counts[name] = self.counts.get(name, 0) + given.size

    def show_progress(self) -> None:
        if self.progress.wants_update():
            self.progress.update(self.step, self._recent_return())

    def has_passed(self, every: int | None) -> bool:
        """Whether the last rollout reached a multiple of ``every`` steps."""
        return bool(every and self.step // every > self.previous_step // every)

    def is_written(self, scored: bool) -> bool:
        """Whether this step is already logged, including an evaluation if ``scored``."""
        line = self._last_line
        return line.get("step") == self.step and (is_scored(line) or not scored)

    def line(self, updates: int) -> dict[str, Any]:
        """The counts, and the means since the last line."""
        if self._last_line.get("step") == self.step:
            return dict(self._last_line)
        now = clock()
        line: dict[str, Any] = {"step": self.step, "updates": updates, "episodes": self.episodes}
        line["seconds"] = round(now - self._started, 3)
        line["steps_per_second"] = round((self.step - self.line_step) / (now - self._line_time), 1)
        if self.return_count:
            means = self.return_sum / self.return_count
            per_agent = dict(zip(self.names, means.tolist(), strict=True))
            line |= self._returns("train", per_agent, per_side(self.sides, means))
        return line | {f"train/{name}": self.sums[name] / self.counts[name] for name in self.sums}

    def scores(self, score: dict[str, Any]) -> dict[str, Any]:
        """The ``eval/`` entries of a log line."""
        part = {HELD_OUT_ERROR: score["held_out_error"]} if "held_out_error" in score else {}
        if "return" not in score:
            return part
        self.progress.evaluated(
            score["return"], score.get("random_return"), score.get("against_random")
        )
        part |= self._returns("eval", score["per_agent"], score.get("per_side", {}))
        if "against_random" in score:  # it may have played more seats than it trains in
            part |= {"eval/return": score["return"], "eval/team_return": score["team_return"]}
        part["eval/episode_length"] = score["episode_length"]
        if score["sampled"]:
            part["eval/sampled"] = 1
        for name in ("standard_error", "random_return", "gain_standard_error"):
            if score.get(name) is not None:
                part[f"eval/{name}"] = score[name]
        for rival in ("random", "past"):
            part |= {f"eval/{rival}/{k}": x for k, x in score.get(f"against_{rival}", {}).items()}
        if "best_step" in score:
            part["eval/best_step"], self.is_zero_sum = score["best_step"], True
        return part | {f"eval/measure/{name}": x for name, x in score["measures"].items()}

    def write(self, line: dict[str, Any]) -> None:
        line = {str(name): _number(name, value) for name, value in line.items()}
        line = {name: x for name, x in line.items() if math.isfinite(x)}  # JSON has no NaN
        if self._last_line.get("step") == self.step:  # total_steps was lowered to this step
            self._rewrite([*self.run.metrics[:-1], line])
        else:
            with (self.run.path / "metrics.jsonl").open("ab") as file:  # no CRLF on Windows
                file.write(json.dumps(line).encode() + b"\n")
        self._last_line = line
        self._trackers.write(line)
        self._start_interval()

    def sync(self) -> None:
        with (self.run.path / "metrics.jsonl").open("ab") as file:
            os.fsync(file.fileno())

    def state_dict(self) -> dict[str, Any]:
        now = clock()
        clocks = {"seconds": now - self._started, "line_seconds": now - self._line_time}
        return super().state_dict() | clocks | {"recent": np.array(self.recent)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state, now = dict(state), clock()
        self._started = now - state.pop("seconds")
        self._line_time = now - state.pop("line_seconds")
        self.recent.extend(state.pop("recent"))
        super().load_state_dict(state)

    def close(self) -> None:
        self.progress.close(self.step, self._recent_return())
        self._trackers.close()

    def _rewrite(self, lines: list[dict[str, Any]]) -> None:
        text = "".join(json.dumps(line) + "\n" for line in lines)
        storage.write_whole(self.run.path / "metrics.jsonl", text.encode())
        self._last_line = lines[-1] if lines else {}

    def _recent_return(self) -> float | None:
        return float(np.mean(self.recent)) if self.recent and not self.is_zero_sum else None

    def _returns(
        self, kind: str, per_agent: dict[str, float], sides: dict[str, float]
    ) -> dict[str, float]:
        counted = [per_agent[name] for name in self.names]
        team = {f"{kind}/return/{name}": value for name, value in per_agent.items()}
        team[f"{kind}/team_return"] = sum(counted)
        team |= {f"{kind}/side/{side}": value for side, value in sides.items()}
        mean = float(np.mean(counted))
        return {f"{kind}/return": mean, **(team if len(per_agent) > 1 or sides else {})}

    def _start_interval(self) -> None:
        self.line_step, self._line_time = self.step, clock()
        self.return_sum, self.return_count = np.zeros(len(self.names)), 0
        self.sums: dict[str, float] = {}
        self.counts: dict[str, int] = {}


def _number(name: str, value: Any) -> float:
    try:
        return value if type(value) is int else float(value)
    except (TypeError, ValueError):
        raise InputError(f"The metric {name!r} must be one number, not {value!r:.80}.") from None
