"""The keys that every config has. An algorithm adds its own by subclassing ``Config``."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from oarlock.config.fixed import Players, is_script
from oarlock.config.values import Count, Number
from oarlock.schedules import Piecewise, Schedule, as_schedule, linear

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    import numpy as np

    from oarlock.agents import Agent, Learner
    from oarlock.envs import EnvBatch, Team

MAX_EPISODE_STEPS = 10_000
MAX_COPIES = 100_000
SHAPING = ("wrappers", "frame_stack", "common_reward", "time_limit", "state")


class Section(BaseModel):
    """A group of keys that refuses unknown ones."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=()
    )


class WrapperSection(Section):
    id: str = Field(min_length=1)
    kwargs: dict[str, Any] = Field(default_factory=dict)


class EnvSection(Section):
    id: str = Field(min_length=1)
    kwargs: dict[str, Any] = Field(default_factory=dict)
    copies: Count = Field(1, ge=1, le=MAX_COPIES)
    processes: Count = Field(0, ge=0, le=1024)  # 0: in the learner's process
    single_instance: bool = False
    wrappers: list[WrapperSection] = Field(default_factory=list)  # innermost first
    frame_stack: Count = Field(1, ge=1, le=64)
    common_reward: Literal["sum", "mean"] | None = None
    time_limit: Count | None = Field(None, ge=1)
    state: bool = False
    _given: Any = None  # what `env=` gave, of which `id` is then only the name

    @field_validator("wrappers", mode="before")
    @classmethod
    def _names_stand_for_groups(cls, given: Any) -> Any:
        """A wrapper may be just its name, and one wrapper needs no list."""
        items = [given] if isinstance(given, str | dict) else [] if given is None else given
        if not isinstance(items, list | tuple):
            return items
        return [{"id": item} if isinstance(item, str) else item for item in items]

    @model_validator(mode="after")
    def _one_instance_is_one_copy(self) -> Self:
        if self.single_instance and self.copies > 1:
            raise ValueError("env.single_instance needs env.copies=1")
        return self

    def shaping(self) -> dict[str, Any]:
        """The keys that change what the env is, as the keywords of ``make_envs``."""
        return self.model_dump(include=set(SHAPING))


class EvalSection(Section):
    every: Count | None = Field(None, ge=0)  # None: by the length of the run
    episodes: Count = Field(10, ge=1, le=10**6)
    max_steps: Count = Field(MAX_EPISODE_STEPS, ge=1)
    sample: bool = False
    sides: dict[str, list[str]] = Field(default_factory=dict)  # empty: by the agents' names

    @field_validator("sides", mode="before")
    @classmethod
    def _one_pattern_needs_no_list(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        lists = {
            k: v if isinstance(v, list | tuple) else [v] for k, v in given.items() if v is not None
        }
        for side in (side for side, patterns in lists.items() if not patterns):
            raise ValueError(f"{side} should have some agents")
        return {str(side): [*map(str, patterns)] for side, patterns in lists.items()}


class IntervalSection(Section):
    every: Count | None = Field(None, ge=0)


class CheckpointSection(IntervalSection):
    keep: Count = Field(3, ge=2)  # the second stands in for a damaged first


class InitSection(Section):
    policy: str | None = Field(None, min_length=1)
    agents: list[str] = Field(default_factory=list)  # empty: all

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.agents and not self.policy:
            raise ValueError("init.agents needs init.policy, the run to take them from")
        return self


class WandbSection(Section):
    project: str | None = Field(None, min_length=1)  # None: off
    entity: str | None = None
    group: str | None = None
    name: str | None = None
    mode: Literal["online", "offline"] | None = None  # None: as wandb is set up


class ClusterSection(Section):
    workers: Count = Field(0, ge=0, le=1024)  # 0: sample in this process
    address: str | None = Field(None, min_length=1)  # None: a private cluster
    key: str | None = Field(None, min_length=1)  # None: the file that `cluster start` made
    host: str | None = Field(None, min_length=1)  # None: the address on the way to the master
    files: list[str] = Field(default_factory=list)
    timeout: Number | None = Field(None, gt=0, le=10**6)  # None: from recent rollouts
    rollout_steps: Count | None = Field(None, ge=1)
    overlap: bool = False
    lockstep: bool | None = None  # None: unless the algorithm corrects for lag
    batch: Count | None = Field(None, ge=1, le=1024)  # None: by the algorithm
    queue: Count | None = Field(None, ge=1, le=10_000)  # None: two batches
    max_lag: Count | None = Field(None, ge=0)  # None: by the number of workers

    def replay_round(self) -> int:
        """The steps of each copy in a round, for a learner that takes any number."""
        return self.rollout_steps or 32  # one step is not worth a round trip


class Config(Section):
    """An algorithm's keys, and how to build it from them."""

    #: Whether it can learn from the policy of one round ago, as `cluster.overlap` needs.
    allows_overlap: ClassVar[bool] = False
    _corrects_lag: ClassVar[bool] = False  # if so, its workers have no barrier by default
    #: The keys that `resume` may change. A subclass's list adds to this one.
    may_change: ClassVar[tuple[str, ...]] = (
        *("total_steps", "device", "threads", "kernels", "compile"),
        *("eval", "log", "checkpoint", "cluster", "wandb"),
        *("env.processes", "env.single_instance"),
    )
    #: What a stored run that lacks a key did, where that is not the key's default. Keys may be
    #: dotted, and a subclass's add to these.
    when_absent: ClassVar[dict[str, Any]] = {}

    algorithm: str
    env: EnvSection
    total_steps: Count = Field(ge=1, le=10**15)
    seed: Count = Field(0, ge=0)
    device: str = "auto"
    threads: Count | None = Field(None, ge=1, le=1024)  # None: `default_threads` decides
    kernels: Literal["tuned", "stock"] = "tuned"
    compile: Literal["auto"] | bool = "auto"
    eval: EvalSection = EvalSection()
    log: IntervalSection = IntervalSection()
    checkpoint: CheckpointSection = CheckpointSection()
    init: InitSection = InitSection()
    fixed: Players = Field(default_factory=dict)
    wandb: WandbSection = WandbSection()
    cluster: ClusterSection = ClusterSection()

    @field_validator("device")
    @classmethod
    def _in_lower_case(cls, device: str) -> str:
        return device.lower()

    @field_validator("compile", mode="wrap")
    @classmethod
    def _one_message(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(value)
        except ValueError:  # pydantic would complain once for each side of the union
            raise ValueError("should be auto, true or false") from None

    @model_validator(mode="after")
    def _cluster_keys_agree(self) -> Self:
        cluster = self.cluster
        if cluster.address and not cluster.workers:
            raise ValueError("cluster.address needs cluster.workers, the number of slots to use")
        if (cluster.key or cluster.host) and not cluster.address:
            raise ValueError("cluster.key and cluster.host need cluster.address")
        if cluster.workers and self.env.single_instance:
            raise ValueError("env.single_instance allows no cluster.workers: each makes an env")
        if (cluster.overlap or cluster.lockstep is False) and not self.allows_overlap:
            fault = "overlap cannot be set" if cluster.overlap else "lockstep cannot be false"
            raise ValueError(f"cluster.{fault}: {self.algorithm} learns only from its own policy")
        if cluster.overlap and cluster.lockstep is False:
            raise ValueError(
                "cluster.overlap is for lockstep: with no barrier, workers go on anyway"
            )
        for key in ("batch", "queue", "max_lag"):
            if getattr(cluster, key) is not None and self._in_lockstep():
                raise ValueError(f"cluster.{key} needs cluster.lockstep=false")
        if cluster.queue and cluster.queue < (cluster.batch or 1):
            raise ValueError("cluster.queue must hold at least one cluster.batch")
        return self

    def _in_lockstep(self) -> bool:
        given = self.cluster.lockstep
        return (self.cluster.overlap or not self._corrects_lag) if given is None else given

    def _rollouts_at_once(self) -> int:
        """How many workers' rollouts an algorithm with no replay learns from together."""
        one_by_one = self._corrects_lag and not self._in_lockstep()
        return self.cluster.batch or (1 if one_by_one else max(self.cluster.workers, 1))

    def build_agent(
        self, team: "Team", seed: "np.random.SeedSequence", search: "Sequence[Path]" = ()
    ) -> "Agent":
        """Model, Algorithm and Agent. ``search`` lists the folders of the user's own code."""
        raise NotImplementedError

    def build_learner(
        self, agent: "Agent", team: "Team", seed: "np.random.SeedSequence"
    ) -> "Learner":
        raise NotImplementedError

    def check_envs(self, envs: "EnvBatch") -> None:
        """May play ``envs`` before a new run is made, and raise InputError if they do not suit."""

    def default_threads(self, cores: int) -> int:
        """A fixed rule, never a timing: the count of threads can change how sums are rounded."""
        return 1

    def outside_code(self) -> list[str]:
        """The import strings among the algorithm's own keys."""
        return []

    def _scripts(self) -> list[str]:
        return [player for player in self.fixed.values() if is_script(player)]

    def schedule(self, spec: Any) -> Schedule:
        """The function of steps that a ``ScheduleSpec`` key stands for in this run."""
        if isinstance(spec, dict):
            return linear(spec["start"], spec["end"], spec.get("steps", self.total_steps))
        return Piecewise(spec) if isinstance(spec, list) else as_schedule(spec)
