"""Gathers what happens between log lines, and writes it to metrics.jsonl and TensorBoard."""

import json
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import SummaryWriter

from oarlock.training.progress import Progress

RECENT_EPISODES = 100  # the moving average on the progress bar


class MetricsLog:
    def __init__(self, folder: Path, names: Sequence[str], progress: Progress) -> None:
        self.names, self.progress = names, progress
        self.file = (folder / "metrics.jsonl").open("a", encoding="utf-8")
        self.tensorboard = SummaryWriter(str(folder / "tensorboard"))
        self.started = time.perf_counter()
        self.episodes = 0
        self.recent: deque[np.ndarray] = deque(maxlen=RECENT_EPISODES)
        self._start_interval(0)

    def add(self, step: int, returns: list[np.ndarray], updates: list[dict[str, float]]) -> None:
        if returns:
            self.episodes += len(returns)
            self.recent.extend(returns)
            self.return_sum += np.sum(returns, axis=0)
            self.return_count += len(returns)
        for update in updates:
            for name, value in update.items():
                self.sums[name] += value
                self.counts[name] += 1
        if self.progress.wants_update():
            self.progress.update(step, self._recent_return())

    def write(self, step: int, updates: int, score: dict[str, Any] | None) -> None:
        """One line, with the means since the last one."""
        now = time.perf_counter()
        line: dict[str, Any] = {"step": step, "updates": updates, "episodes": self.episodes}
        line["seconds"] = round(now - self.started, 3)
        line["steps_per_second"] = round((step - self.last_step) / (now - self.last_time), 1)
        if self.return_count:
            means = self.return_sum / self.return_count
            line |= self._returns("train", dict(zip(self.names, means.tolist(), strict=True)))
        line |= {f"train/{name}": self.sums[name] / self.counts[name] for name in self.sums}
        if score:
            line |= self._returns("eval", score["per_agent"])
            line["eval/episode_length"] = score["episode_length"]
            if score["standard_error"] is not None:
                line["eval/standard_error"] = score["standard_error"]
            self.progress.evaluated(score["return"])
        self.file.write(json.dumps(line) + "\n")
        self.file.flush()
        for name in line.keys() - {"step"}:
            self.tensorboard.add_scalar(name, line[name], step)
        self._start_interval(step)

    def close(self) -> None:
        self.progress.close(self.last_step, self._recent_return())
        self.file.close()
        self.tensorboard.close()

    def _recent_return(self) -> float | None:
        return float(np.mean(self.recent)) if self.recent else None

    def _returns(self, kind: str, per_agent: dict[str, float]) -> dict[str, float]:
        each = {f"{kind}/return/{name}": value for name, value in per_agent.items()}
        mean = float(np.mean(list(per_agent.values())))
        return {f"{kind}/return": mean, **(each if len(each) > 1 else {})}

    def _start_interval(self, step: int) -> None:
        self.last_step, self.last_time = step, time.perf_counter()
        self.return_sum, self.return_count = np.zeros(len(self.names)), 0
        self.sums: dict[str, float] = defaultdict(float)
        self.counts: dict[str, int] = defaultdict(int)
