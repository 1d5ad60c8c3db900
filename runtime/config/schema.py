"""The keys that every config has. An algorithm adds its own by subclassing ``Config``."""

import math
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

from oarlock.errors import suggest
from oarlock.schedules import Piecewise, Schedule

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    import numpy as np

    from oarlock.agents import Agent, Learner
    from oarlock.envs import Team


def _not_a_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Count = Annotated[int, BeforeValidator(_not_a_truth_value)]
Number = Annotated[float, BeforeValidator(_not_a_truth_value)]
_FORMS = "a number, {start: a, end: b}, {start: a, end: b, steps: n} or [[step, value], ...]"


def _non_negative(value: Any) -> float:
    try:
        number = float(_not_a_truth_value(value))
    except (TypeError, ValueError):
        raise ValueError(f"should be {_FORMS}") from None
    if not 0 <= number < math.inf:
        raise ValueError("should be finite and not negative")
    return number


def _schedule_spec(spec: Any) -> Any:
    if isinstance(spec, dict):
        for key in spec.keys() - {"start", "end", "steps"}:
            raise ValueError(f"has no key {key!r}. {suggest(str(key), ['start', 'end', 'steps'])}")
        if not {"start", "end"} <= spec.keys():
            raise ValueError("needs both start and end")
        line = {key: _non_negative(value) for key, value in spec.items()}
        if line.get("steps", 1) < 1:
            raise ValueError("should take at least one step")
        return {key: int(value) if key == "steps" else value for key, value in line.items()}
    if isinstance(spec, list | tuple):
        if not spec or not all(isinstance(p, list | tuple) and len(p) == 2 for p in spec):
            raise ValueError(f"should be {_FORMS}")
        points = [[int(_non_negative(step)), _non_negative(value)] for step, value in spec]
        if any(later[0] <= earlier[0] for earlier, later in pairwise(points)):
            raise ValueError("should have steps that increase")
        return points
    return _non_negative(spec)


#: A value that may change with the count of environment steps; ``Config.schedule`` reads it.
ScheduleSpec = Annotated[Any, PlainValidator(_schedule_spec)]


class Section(BaseModel):
    """A group of keys that refuses unknown ones."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=()
    )


class EnvSection(Section):
    id: str = Field(min_length=1)
    kwargs: dict[str, Any] = Field(default_factory=dict)
    copies: Count = Field(1, ge=1)


class EvalSection(Section):
    every: Count | None = Field(None, ge=0)  # None: by the length of the run
    episodes: Count = Field(10, ge=1)
    max_steps: Count = Field(10_000, ge=1)


class IntervalSection(Section):
    every: Count | None = Field(None, ge=0)


class ClusterSection(Section):
    workers: Count = Field(0, ge=0, le=1024)  # 0: sample in this process
    address: str | None = Field(None, min_length=1)  # None: a private cluster
    key: str | None = Field(None, min_length=1)  # None: the file that `cluster start` made
    host: str | None = Field(None, min_length=1)  # None: the address on the way to the master
    files: list[str] = Field(default_factory=list)
    timeout: Number | None = Field(None, gt=0, le=10**6)  # None: from recent rollouts
    rollout_steps: Count | None = Field(None, ge=1)
    overlap: bool = False


class Config(Section):
    """An algorithm's keys, and how to build it from them."""

    #: Whether it can learn from the policy of one round ago, as `cluster.overlap` needs.
    allows_overlap: ClassVar[bool] = False

    algorithm: str
    env: EnvSection
    total_steps: Count = Field(ge=1)
    seed: Count = Field(0, ge=0)
    device: str = "auto"
    threads: Count | None = Field(None, ge=1, le=1024)  # None: `default_threads` decides
    kernels: Literal["tuned", "stock"] = "tuned"
    eval: EvalSection = EvalSection()
    log: IntervalSection = IntervalSection()
    checkpoint: IntervalSection = IntervalSection()
    cluster: ClusterSection = ClusterSection()

    @model_validator(mode="after")
    def _cluster_keys_agree(self) -> Self:
        cluster = self.cluster
        if cluster.address and not cluster.workers:
            raise ValueError("cluster.address needs cluster.workers, the number of slots to use")
        if (cluster.key or cluster.host) and not cluster.address:
            raise ValueError("cluster.key and cluster.host need cluster.address")
        if cluster.overlap and not self.allows_overlap:
            raise ValueError(
                f"cluster.overlap cannot be set: {self.algorithm} learns only from its own policy"
            )
        return self

    def build_agent(
        self, team: "Team", seed: "np.random.SeedSequence", search: "Sequence[Path]" = ()
    ) -> "Agent":
        """Model, Algorithm and Agent. ``search`` lists the folders of the user's own code."""
        raise NotImplementedError

    def build_learner(
        self, agent: "Agent", team: "Team", seed: "np.random.SeedSequence"
    ) -> "Learner":
        raise NotImplementedError

    def default_threads(self, cores: int) -> int:
        """A fixed rule, never a timing: the count of threads can change how sums are rounded."""
        return 1

    def outside_code(self) -> list[str]:
        """The import strings among the algorithm's own keys."""
        return []

    def schedule(self, spec: Any) -> Schedule:
        """The function of steps that a ``ScheduleSpec`` key stands for in this run."""
        if isinstance(spec, dict):
            end = spec.get("steps", self.total_steps)
            return Piecewise([(0, spec["start"]), (end, spec["end"])])
        return Piecewise(spec if isinstance(spec, list) else [(0, spec)])
