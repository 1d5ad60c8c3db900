"""The groups of keys that every config has."""

from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from oarlock.config.values import AttributeSchedule, Count, NameList, Number, one_message

NO_ENV = "none"  # the `env.id` of a run that learns from data alone
MAX_COPIES = 100_000
SHAPING = ("wrappers", "frame_stack", "common_reward", "time_limit", "terminal_at_limit", "state")


class Section(BaseModel):
    """A group of keys that refuses unknown ones."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        protected_namespaces=(),
        use_attribute_docstrings=True,
        defer_build=True,  # a command imports many config classes but uses only one
    )


class WrapperSection(Section):
    id: str = Field(min_length=1)
    kwargs: dict[str, Any] = Field(default_factory=dict)


class EnvSection(Section):
    id: str = Field(min_length=1)
    """the env's name, or `file.py:name` of your own: see [Envs](envs.md). A run that learns from
    [data](data.md#with-no-env) may leave it out"""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """passed to the env"""
    copies: Count = Field(1, ge=1, le=MAX_COPIES)
    """the number of parallel envs; by default, [chosen from the env](defaults.md)"""
    processes: Count = Field(0, ge=0, le=1024)
    """[processes](checking.md#envprocesses) over which the parallel envs are spread; 0 steps them
    in the learner's process"""
    compile: bool = True
    """`false` runs a [compiled env](compiled-envs.md) as plain Python, and Foraging or the
    warehouse on its own package"""
    single_instance: bool = False
    """only one instance of the env exists at a time: see
    [Policies](policies.md#a-simulator-that-allows-one-instance)"""
    wrappers: list[WrapperSection] = Field(default_factory=list)
    """`module:name` or `{id: module:name, kwargs: {...}}` of each wrapper, innermost first"""
    frame_stack: Count = Field(1, ge=1, le=64)
    """the number of recent observations that an agent sees; at most 64"""
    common_reward: Literal["sum", "mean"] | None = None
    """`sum` or `mean` of the team's rewards: what every agent learns from. Scores stay the env's
    own"""
    time_limit: Count | None = Field(None, ge=1)
    """every episode is cut at this step, and an end that the env reports there is a truncation"""
    terminal_at_limit: bool = False
    """Foraging and the warehouse [terminate](envs.md#foraging-and-the-warehouse) at their time
    limit, as their packages do, in place of being truncated"""
    team: bool | None = None
    """whether `Tuple` or `Dict` spaces with a part for each agent are [a team](envs.md#teams). By
    default they are one under a multi-agent algorithm, or if each part has its own reward"""
    state: bool = False
    """gives central critics the env's `state()`"""
    schedule: dict[str, AttributeSchedule] = Field(default_factory=dict)
    """maps attributes of the env to schedules, for [a curriculum](envs.md#a-curriculum)"""
    _given: Any = None  # the object passed as `env=`; `id` is then only its name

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
    every: Count | None = Field(None, ge=0)
    """steps between evaluations; 0 means only at the end. By default a tenth of the run, and at
    least 2,000, or 100,000 on Atari"""
    episodes: Count = Field(10, ge=1, le=10**6)
    """episodes in each evaluation, the same ones each time"""
    max_steps: Count | None = Field(None, ge=1)
    """an evaluation episode is cut here, with a warning. By default at 10,000 steps, or at the
    env's own time limit if that is later"""
    sample: bool | None = None
    """whether the policy [samples its actions](policies.md#a-stochastic-policy) when it is scored,
    loaded and exported. By default a stochastic policy does if that scores clearly more"""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """override `env.kwargs` in evaluation, so that the best policy is [chosen on held-out
    data](runs.md#scoring-on-held-out-data)"""
    stop_at: Number | None = None
    """training ends at the first evaluation whose return is at least this"""
    sides: dict[str, list[str]] = Field(default_factory=dict)
    """the [sides](contests.md#sides) of a contest, each with its patterns of agents; by default, by
    the agents' names"""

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


class LogSection(Section):
    every: Count | None = Field(None, ge=0)
    """steps between lines of `metrics.jsonl`; 0 means only at evaluations. By default a hundredth
    of the run"""
    info: NameList = Field(default_factory=list)
    """keys of the env's `info`, whose means over training steps are logged as `train/info/KEY`"""


class CheckpointSection(Section):
    every: Count | None = Field(None, ge=0)
    """steps between checkpoints; 0 means only at the end. By default a tenth of the run, and at
    least 2,000"""
    keep: Count = Field(3, ge=2)
    """the number of recent checkpoints to keep; at least 2, in case the newest is damaged"""


class DataSection(Section):
    source: str | None = Field(None, min_length=1)
    """[logged steps](data.md): a `.csv`, an `.npz` or a Minari id. `data: FILE` stands for this"""
    observations: NameList | None = None
    """the columns or arrays that hold the observations, by name or pattern; by default, [by their
    usual names](data.md#columns)"""
    actions: NameList | None = None
    """the columns of the actions, in the env's own units"""
    rewards: NameList | None = None
    """the columns of the reward that followed each action"""
    next_observations: NameList | None = None
    """the columns of the next observations; by default, the next row's observation"""
    terminals: NameList | None = None
    """the column that is true where an episode terminated. `[]` says that episodes never
    terminate"""
    timeouts: NameList | None = None
    """the column that is true where an episode was truncated"""
    episodes: NameList | None = None
    """the column of episode ids"""
    action_names: NameList | None = Field(None, min_length=2)
    """the words that a CSV has for discrete actions. The first stands for action 0"""
    decimal: Literal[".", ","] | None = None
    """a CSV's decimal mark; by default, detected from its numbers"""
    action_low: list[Number] | Number | None = None
    """with no env: the actions' lower bounds; by default, the minimum in the data"""
    action_high: list[Number] | Number | None = None
    """with no env: the actions' upper bounds; by default, the maximum in the data"""
    choices: Annotated[
        list[Count] | Count | None,
        one_message(
            "should be the number of actions, or a list of those. Words go in data.action_names"
        ),
    ] = None
    """with no env: the number of discrete actions, which are numbered from 0"""
    online: bool | None = None
    """whether training [goes on in the env](data.md#going-on-online). By default it does if there
    is an env, and `algorithm` names an off-policy one other than `td3bc`"""
    held_out: Number | None = Field(None, ge=0, le=0.5)
    """the fraction of the data that is held out for `eval/held_out_error`; by default 0.1 with no
    env, and otherwise 0"""

    @field_validator("source", mode="before")
    @classmethod
    def _a_path_is_text(cls, given: Any) -> Any:
        return str(given) if isinstance(given, PurePath) else given

    @field_validator("action_names")
    @classmethod
    def _names_differ(cls, names: list[str] | None) -> list[str] | None:
        if names and len({name.strip().casefold() for name in names}) < len(names):
            raise ValueError("has the same name twice")
        return names

    @model_validator(mode="after")
    def _actions_are_of_one_kind(self) -> Self:
        if (self.action_low, self.action_high) != (None, None):
            for key in filter(self.model_dump(exclude_none=True).get, ("choices", "action_names")):
                raise ValueError(f"give {key}, or action_low and action_high, but not both")
        return self


class InitSection(Section):
    policy: str | None = Field(None, min_length=1)
    """a run, to [start from its weights](runs.md#starting-from-another-runs-weights)"""
    agents: list[str] = Field(default_factory=list)
    """the agents that take those weights; by default, all"""

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.agents and not self.policy:
            raise ValueError("init.agents needs init.policy, the run to take them from")
        return self


class PoolSection(Section):
    size: Count = Field(16, ge=1, le=256)
    """the maximum number of [earlier policies](contests.md#pools-of-opponents) that `past` keeps; 1
    keeps only the latest"""
    every: Count | None = Field(None, ge=1)
    """steps between snapshots for the pool; by default a hundredth of the run"""


class WandbSection(Section):
    project: str | None = Field(None, min_length=1)
    """also log to this project of Weights & Biases"""
    entity: str | None = None
    """passed to `wandb.init`"""
    group: str | None = None
    """passed to `wandb.init`"""
    name: str | None = None
    """passed to `wandb.init`; by default, the folder's name"""
    mode: Literal["online", "offline"] | None = None
    """`online` or `offline`; by default, as wandb is set up"""


class ClusterSection(Section):
    workers: Count = Field(0, ge=0, le=1024)
    """workers that sample on a [cluster](clusters.md), each with `env.copies` envs; in asynchronous
    sampling, the maximum number. 0 samples in the learner's process"""
    address: str | None = Field(None, min_length=1)
    """`HOST:PORT` of a standing cluster; with none, a private one is started"""
    key: str | None = Field(None, min_length=1)
    """the key file, by default `~/.oarlock/clusters/PORT/key`; or `none` for a stock, keyless xparl
    cluster"""
    host: str | None = Field(None, min_length=1)
    """where the learner listens for its jobs' heartbeats; by default, the address on the way to the
    master"""
    files: list[str] = Field(default_factory=list)
    """the data to [send](clusters.md#your-own-code) with your code: files, folders or globs"""
    timeout: Number | None = Field(None, gt=0, le=10**6)
    """seconds that a rollout may take; by default, [from recent rollouts](clusters.md#faults)"""
    rollout_steps: Count | None = Field(None, ge=1)
    """with a replay buffer: steps of each copy in a rollout, by default 32. The learner then makes
    the updates for all those steps"""
    overlap: bool = False
    """in lockstep, workers sample the next round while the learner learns from this one, so their
    policy is one round old. A2C does not allow it"""
    lockstep: bool | None = None
    """whether [a round waits for every worker](clusters.md#lockstep-or-no-barrier). By default it
    does, except for `impala` without `cluster.overlap`"""
    batch: Count | None = Field(None, ge=1, le=1024)
    """in asynchronous sampling with no replay buffer: the rollouts in a round. By default 1, or
    `cluster.workers` for PPO, IPPO and MAPPO"""
    queue: Count | None = Field(None, ge=1, le=10_000)
    """in asynchronous sampling: the finished rollouts that may queue before workers pause; by
    default, two batches"""
    max_lag: Count | None = Field(None, ge=0)
    """in asynchronous sampling: the most rounds by which a rollout may lag. By default 8 x (workers
    + queue) / batch, or no limit with a replay buffer"""

    def replay_round(self) -> int:
        """Steps per copy in each round, for replay learners, which accept any rollout length."""
        return self.rollout_steps or 32  # one step is not worth a round trip
