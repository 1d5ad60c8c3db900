"""The keys that every config has. An algorithm adds its own by subclassing ``Config``.

The docstring under a key is its meaning: tests/test_meanings.py puts it in the manual.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from oarlock.backend.padding import image_padding
from oarlock.config.fixed import Players, entries, has_past, is_script
from oarlock.config.sections import (
    NO_ENV,
    CheckpointSection,
    ClusterSection,
    DataSection,
    EnvSection,
    EvalSection,
    InitSection,
    LogSection,
    PoolSection,
    Section,
    WandbSection,
)
from oarlock.config.values import Count, levels_of, one_message, power_of_two
from oarlock.errors import InputError
from oarlock.schedules import Piecewise, Schedule, as_schedule

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    import numpy as np

    from oarlock.agents import Agent, Learner
    from oarlock.config.rules import Task
    from oarlock.envs import EnvBatch, Team
    from oarlock.envs.sides import Seating
    from oarlock.sampling.curriculum import Curriculum

LEAST_STEPS_OF_A_COPY = 2000  # so that long episodes can end

#: Whether the keys do nothing, their names with spaces between, and the cause.
Unused = tuple[object, str, str]


class Config(Section):
    """An algorithm's keys, and how to build it from them."""

    #: Whether it can learn from the policy of one round ago, as `cluster.overlap` needs.
    allows_overlap: ClassVar[bool] = False
    #: Whether it is made for teams. If so, it takes Tuple or Dict spaces for a team's by default.
    for_teams: ClassVar[bool] = False
    #: Whether the policy that it trains is the one that explores. If so, sampling may be scored.
    stochastic: ClassVar[bool] = False
    #: Whether it corrects for a policy that is several updates old. If so, workers do not wait.
    corrects_lag: ClassVar[bool] = False
    #: In a game of turns, whether one network plays every seat or each has its own. None refuses.
    turns: ClassVar[Literal["shared", "apart"] | None] = None
    #: Whether it can start from `data`, and go on in the env.
    starts_from_data: ClassVar[bool] = False
    #: Whether it can learn from `data` alone. Each of its steps is then an update.
    learns_offline: ClassVar[bool] = False
    #: Whether it learns values, for which data needs rewards and the episodes' ends.
    needs_rewards: ClassVar[bool] = True
    #: The only kind of action that it takes, which tells how to read a log that has no env.
    action_kind: ClassVar[Literal["continuous", "discrete"] | None] = None
    #: The keys that `resume` may change. A subclass's list adds to this one.
    may_change: ClassVar[tuple[str, ...]] = (
        *("total_steps", "device", "threads", "kernels", "compile"),
        *("eval", "log", "checkpoint", "cluster", "wandb"),
        *("env.processes", "env.single_instance", "data.source"),
    )
    #: What a stored run that lacks a key did, where that is not the key's default. Keys may be
    #: dotted, and a subclass's add to these.
    when_absent: ClassVar[dict[str, Any]] = {
        "env.terminal_at_limit": True,
        "pad_images": False,
        "eval.sample": False,
    }

    algorithm: str
    """a [built-in's name](algorithms.md), or `file.py:Class` or `module:Class` for [one of your
    own](extending.md)"""
    env: EnvSection
    total_steps: Count = Field(ge=1, le=10**15)
    """env steps, summed over the copies; or updates, for a run that learns from data alone. A run
    that ends before its warm-up is valid, with a warning"""
    data: DataSection = DataSection()
    seed: Count = Field(0, ge=0)
    """seeds the weights, the envs, the noise and the replay buffer"""
    device: str = "auto"
    """`cpu`, `gpu:N`, or `auto`: see [Devices](configs.md#devices)"""
    threads: Count | None = Field(None, ge=1, le=1024)
    """the number of threads for Paddle, BLAS, Oarlock's kernels and the Atari emulator; by default,
    [by a rule](architecture.md#threads)"""
    kernels: Literal["tuned", "stock"] = "tuned"
    """`tuned` uses Oarlock's CPU kernels; `stock` uses Paddle's own operators, as a GPU does"""
    compile: Annotated[Literal["auto"] | bool, one_message("should be auto, true or false")] = (
        "auto"
    )
    """what runs as [one compiled program](compiler.md) on a CPU. `auto`: built-in algorithms on
    Oarlock's models, and methods marked `@oarlock.compile`; `true`: also on your own Model;
    `false`: nothing"""
    pad_images: bool = True
    """pads images with zeros below and to the right, where the convolutions' strides would
    otherwise leave out their last rows or columns"""
    eval: EvalSection = EvalSection()
    log: LogSection = LogSection()
    checkpoint: CheckpointSection = CheckpointSection()
    init: InitSection = InitSection()
    fixed: Players = Field(default_factory=dict)
    """[agents that do not learn](contests.md#agents-that-do-not-learn): for each name or pattern, a
    run, `random`, `file.py:function`, `past` or a list of those"""
    pool: PoolSection = PoolSection()
    wandb: WandbSection = WandbSection()
    cluster: ClusterSection = ClusterSection()

    @model_validator(mode="before")
    @classmethod
    def _data_needs_no_env(cls, keys: Any) -> Any:
        data, env = (keys.get(name, {}) if type(keys) is dict else None for name in ("data", "env"))
        if type(data) is dict and data.get("source") and type(env) is dict and not env.get("id"):
            return keys | {"env": env | {"id": NO_ENV}}
        return keys

    @field_validator("device")
    @classmethod
    def _in_lower_case(cls, device: str) -> str:
        return device.lower()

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
            if getattr(cluster, key) is not None and self.in_lockstep():
                raise ValueError(f"cluster.{key} needs cluster.lockstep=false")
        if cluster.queue and cluster.queue < (cluster.batch or 1):
            raise ValueError("cluster.queue must hold at least one cluster.batch")
        return self

    @model_validator(mode="after")
    def _data_keys_agree(self) -> Self:
        data, name = self.data, self.algorithm
        if self.env.single_instance and self.eval.kwargs:
            raise ValueError("env.single_instance allows no eval.kwargs: those make a second env")
        if not data.source:
            if self.needs_data():
                raise ValueError(f"{name} learns from logged steps: give them as data=FILE")
            return self
        if not (self.starts_from_data or self.learns_offline):
            raise ValueError(
                f"{name} learns only from its own policy's steps. Clone the data with bc, and give "
                "that run as init.policy"
            )
        if data.online and not (self.has_env and self.starts_from_data):
            raise ValueError("data.online needs an env, and an algorithm such as sac, td3 or dqn")
        if self.is_offline and not self.learns_offline:
            raise ValueError(
                f"{name} needs an env to go on in, or its values diverge. From data alone, use "
                "td3bc, bc or dqn"
            )
        if data.held_out == 0 and not self.has_env:
            raise ValueError("data.held_out must be above 0: with no env, nothing else is scored")
        if self.fixed or self.env.state:
            raise ValueError(f"{'fixed' if self.fixed else 'env.state'} cannot be used with data")
        if self.is_offline and self.cluster.workers:
            raise ValueError(
                "cluster.workers has nothing to do in a run that learns only from data"
            )
        if self.eval.stop_at is not None and not self.has_env:
            raise ValueError("eval.stop_at needs an env in which to score the policy")
        return self

    @classmethod
    def needs_data(cls) -> bool:
        return cls.learns_offline and not cls.starts_from_data

    @property
    def has_env(self) -> bool:
        return self.env.id != NO_ENV or self.env._given is not None

    @property
    def is_offline(self) -> bool:
        """Whether it learns from data alone, and takes no step in an env."""
        goes_on = self.has_env and self.starts_from_data and self.data.online is not False
        return bool(self.data.source) and not goes_on

    def curriculum(self) -> "Curriculum | None":
        """``env.schedule``. One written in whole numbers, over 1 apart, gives whole ones."""
        from oarlock.sampling.curriculum import Curriculum

        levels = {name: levels_of(spec) for name, spec in self.env.schedule.items()}
        whole = [k for k, v in levels.items() if {*map(type, v)} == {int} and max(v) - min(v) != 1]
        schedules = {name: self.schedule(spec) for name, spec in self.env.schedule.items()}
        return Curriculum(schedules, whole, self.total_steps) if schedules else None

    def in_lockstep(self) -> bool:
        """Whether a cluster's workers wait for each other at every round."""
        given = self.cluster.lockstep
        return (self.cluster.overlap or not self.corrects_lag) if given is None else given

    def rollouts_at_once(self) -> int:
        """How many workers' rollouts an algorithm with no replay learns from together."""
        one_by_one = self.corrects_lag and not self.in_lockstep()
        return self.cluster.batch or (1 if one_by_one else max(self.cluster.workers, 1))

    def seating(self) -> "Seating":
        """How it plays a game of turns. A model of the user's own is not told its seat."""
        return "apart" if self.turns == "apart" else "shared" if self.outside_code() else "marked"

    def agent_team(self, whole: "Team") -> "Team":
        """The team for which ``build_agent`` is called, from all of the env's agents."""
        from oarlock.envs.sides import are_alike, learning_team, seated_team

        team, names = learning_team(whole, self.fixed), ", ".join(whole.names)
        if not whole.seats:
            return team
        if self.turns is None or self.data.source or self.env.single_instance:
            cause = "data" if self.data.source else "env.single_instance"
            raise InputError(
                f"The agents of {self.env.id} ({names}) take turns, which "
                + (
                    f"{cause} does not allow."
                    if self.turns
                    else f"{self.algorithm} cannot do. Use ppo, ippo, dqn, iql or pqn."
                )
            )
        if self.turns == "shared" and not are_alike(team):
            raise InputError(
                f"{self.algorithm} plays every seat with one network, and the agents of "
                f"{self.env.id} ({names}) differ in their spaces. Use ippo or iql."
            )
        return seated_team(team, self.seating())

    def build_agent(
        self, team: "Team", seed: "np.random.SeedSequence", search: "Sequence[Path]" = ()
    ) -> "Agent":
        """Model, Algorithm and Agent. ``search`` lists the folders of the user's own code."""
        raise NotImplementedError(f"{type(self).__name__} lacks build_agent().")

    def new_agent(
        self, team: "Team", seed: "np.random.SeedSequence", search: "Sequence[Path]" = ()
    ) -> "Agent":
        """``build_agent``, with ``pad_images`` applied to every network that it makes."""
        with image_padding(self.pad_images):
            return self.build_agent(team, seed, search)

    def build_learner(
        self, agent: "Agent", team: "Team", seed: "np.random.SeedSequence"
    ) -> "Learner":
        raise NotImplementedError(f"{type(self).__name__} lacks build_learner().")

    def usual_steps(self, task: "Task") -> int:
        """``total_steps``, for a config that leaves it out."""
        return 100_000

    def usual_keys(self, task: "Task") -> dict[str, Any]:
        """Defaults that follow from the env, by dotted key. A subclass's add to its bases'.

        A key that the config gives keeps its value. The run stores the rest, so a rule may change.
        """
        if task.has_shaped_rewards:
            fade = {"start": 1.0, "end": 0.0, "steps": max(self.total_steps // 2, 1)}
            return {"env.schedule.shaping": fade}
        if task.game is None:
            return {}
        mixes = {"eval.sample": task.game.is_uncertain} if self.stochastic else {}
        return mixes | {"eval.episodes": 100}

    def usual_copies(self, task: "Task", most: int) -> int:
        """For ``usual_keys``: ``env.copies`` if it is given, or a power of two up to ``most``."""
        if "copies" in self.env.model_fields_set or not task.allows_copies or self.is_offline:
            return self.env.copies
        if task.vector_size:
            return task.vector_size
        if task.team.seats:  # a move costs little beside a call of the networks
            most *= 4
        elif not task.is_batched:  # each copy of a large team is a large simulation
            most = min(most, 64 // len(task.team))
        most = min(most, self.total_steps // LEAST_STEPS_OF_A_COPY) // max(self.cluster.workers, 1)
        return max(power_of_two(most), self.env.processes)

    def check_envs(self, envs: "EnvBatch") -> None:
        """May play ``envs`` before a new run is made, and raise InputError if they do not suit."""

    def default_threads(self, cores: int) -> int:
        """A fixed rule, never a timing: threads can change how Paddle's own operators round."""
        return 1

    def outside_code(self) -> list[str]:
        """The import strings among the algorithm's own keys."""
        return []

    def unused_keys(self, team: "Team | None") -> Iterator[Unused]:
        """Keys that may do nothing beside the others, or on this team, so that a user is told."""
        for_workers = "files timeout rollout_steps overlap lockstep batch queue max_lag"
        names = " ".join(f"cluster.{name}" for name in for_workers.split())
        yield not self.cluster.workers, names, "without cluster.workers"
        names = "wandb.entity wandb.group wandb.name wandb.mode"
        yield not self.wandb.project, names, "without wandb.project"
        yield not has_past(self.fixed), "pool.size pool.every", "without past in fixed"
        names = " ".join(f"data.{name}" for name in DataSection.model_fields if name != "source")
        yield not self.data.source, names, "without data"
        yield self.has_env, "data.action_low data.action_high data.choices", "with an env"
        yield self.is_offline, "env.copies log.info", "in a run that learns from data alone"

    def scripts(self) -> list[str]:
        """The import strings of the fixed agents that are scripts."""
        return [player for *_, player in entries(self.fixed) if is_script(player)]

    def schedule(self, spec: Any) -> Schedule:
        """The function of steps that a ``ScheduleSpec`` key stands for in this run."""
        if isinstance(spec, dict):
            steps = spec.get("steps", self.total_steps)
            level_until = int(spec.get("hold", 0) * steps)
            return Piecewise([(level_until, spec["start"]), (steps, spec["end"])])
        return Piecewise(spec) if isinstance(spec, list) else as_schedule(spec)
