"""Measures worker throughput, policy lag, and how long the learner and the workers wait."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from oarlock.cluster.worker_handle import Rollout


@dataclass
class _Span:
    began: float = field(default_factory=time.perf_counter)
    steps: Counter[int] = field(default_factory=Counter)  # env steps consumed, by worker
    lags: Counter[int] = field(default_factory=Counter)
    learner_waited: float = 0.0
    sampled: float = 0.0  # worker seconds spent sampling; `rested` is seconds spent idle
    rested: float = 0.0

    def seconds(self) -> float:
        return max(time.perf_counter() - self.began, 1e-9)

    def waiting(self) -> tuple[float, float]:
        """The fractions of time that the learner and the workers spent waiting."""
        workers = self.rested / max(self.rested + self.sampled, 1e-9)
        return min(self.learner_waited / self.seconds(), 1), workers


class Meter:
    """Tracks two spans: since the last metrics line, and since the first round."""

    def __init__(self) -> None:
        self.dropped = 0
        self.limit: str | None = None  # the bottleneck, as of the last metrics line
        self._names: dict[int, str] = {}
        self._spans: list[_Span] = []

    def begin_round(self) -> None:
        self._spans = self._spans or [_Span(), _Span()]
        self._asked = time.perf_counter()

    def end_round(self, number: int, rollouts: Sequence[Rollout]) -> None:
        waited = time.perf_counter() - self._asked
        for span in self._spans:
            span.learner_waited += waited
            for rollout in rollouts:
                span.steps[rollout.job[0]] += len(rollout.steps) * len(rollout.steps[0].action)
                span.lags[number - rollout.round] += 1
                span.sampled += rollout.seconds
                span.rested += rollout.rested
        self._names |= {rollout.job[0]: rollout.name for rollout in rollouts}

    def line(self) -> dict[str, float]:
        """Returns the cluster metrics since the last call, and starts a new span."""
        span = self._spans[0] if self._spans else _Span()
        self._spans[:1] = [_Span()] if self._spans else []
        seconds, lags = span.seconds(), span.lags
        line = {
            "lag": sum(lag * count for lag, count in lags.items()) / max(lags.total(), 1),
            "max_lag": max(lags, default=0),
            "dropped": self.dropped,
        }
        for who, share in zip(("learner", "worker"), span.waiting(), strict=True):
            line[f"{who}_wait_per_second"] = round(share, 3)
        for index in sorted(self._names):
            line[f"steps_per_second/{index}"] = round(span.steps[index] / seconds, 1)
        self.dropped, self.limit = 0, _limit(*span.waiting()) if lags else self.limit
        return {f"cluster/{name}": value for name, value in line.items()}

    def summary(self) -> list[str]:
        """The whole run, in lines of text."""
        if not self._names:
            return []
        span = self._spans[1]
        seconds, (learner, workers) = span.seconds(), span.waiting()
        lines = [
            f"{name}: {span.steps[index] / seconds:,.0f} steps/s"
            for index, name in sorted(self._names.items())
        ]
        waits = f"The learner waited {learner:.0%} of its time, and the workers {workers:.0%}"
        return [*lines, f"{waits}: the limit is the {_limit(learner, workers)}."]


def _limit(learner_waits: float, workers_wait: float) -> str:
    """The bottleneck: the side that waits less."""
    return "learner" if learner_waits < workers_wait else "workers"
