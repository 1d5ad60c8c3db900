"""The keys of DQN, IQL, VDN and QMIX, and how each is put together from them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from numpy.random import SeedSequence
from pydantic import Field, model_validator

from oarlock.config import Count, Number, OffPolicyConfig, ScheduleSpec
from oarlock.config.schema import Unused
from oarlock.config.shared_keys import (
    FRAME_NETWORK,
    CriticLoss,
    Epsilon,
    FrameScale,
    Gamma,
    NormaliseFeatures,
    Recurrent,
    SequenceSteps,
    ShareActor,
    Widths,
)
from oarlock.errors import InputError

if TYPE_CHECKING:
    from oarlock.agents import Agent
    from oarlock.algorithms import Algorithm
    from oarlock.config import Task
    from oarlock.envs import Team
    from oarlock.models import Model


class DQNConfig(OffPolicyConfig):
    uses_horizon = True
    n_step_in_sequences = learns_offline = True
    action_kind = "discrete"
    turns: ClassVar[Any] = "shared"
    may_change: ClassVar[tuple[str, ...]] = (
        *("learning_rate", "epsilon", "tau", "target_every", "double", "critic_loss"),
        *("max_grad_norm", "conservative"),
    )

    hidden: Widths | None = None  # type: ignore[assignment]
    """the widths of the dense layers. By default [128, 128], or [64, 64] for teams; one layer with
    `recurrent`, and [512] for frames"""
    batch_size: Count = Field(32, ge=1)
    updates_per_step: Number = Field(0.25, gt=0)
    learning_rate: ScheduleSpec = {"start": 1e-3, "end": 0.0}  # noqa: RUF012 (pydantic copies it)
    """schedule: Adam's learning rate"""
    epsilon: Epsilon = None
    target_every: Count = Field(1, ge=1)
    """updates between target-network updates; with `tau: 1`, the target is a hard copy"""
    double: bool = True
    """double DQN: the online network chooses the target's action"""
    dueling: bool = False
    """a dueling network, with separate value and advantage heads"""
    critic_loss: CriticLoss = "squared"
    max_grad_norm: Number | None = Field(10.0, gt=0)
    """clips each agent's gradient; with a mixer, the whole model's"""
    td_lambda: Number = Field(0.0, ge=0, le=1)
    """above 0, targets are lambda returns; not with `replay.n_step`"""
    conservative: Number = Field(0.0, ge=0)
    """the weight of CQL's penalty on the values of choices that were not taken; by default 0.01 in
    a run that learns [from data alone](data.md#algorithms)"""
    norm: Literal["layer"] | None = None
    """`layer` normalises the hidden layers"""
    recurrent: Recurrent = 0
    sequence_steps: SequenceSteps = 16
    frame_scale: FrameScale = 255.0
    normalise_features: NormaliseFeatures = False

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.td_lambda and self.replay.n_step > 1:
            raise ValueError("choose td_lambda or replay.n_step: each sets a return's length")
        return self

    def usual_steps(self, task: "Task") -> int:
        if self.is_offline:
            return task.updates_for(passes=100, batch_size=128, least=20_000, most=200_000)
        return 10_000_000 if task.is_batched else 400_000

    def usual_keys(self, task: "Task") -> dict[str, Any]:
        keys = self.usual_replay(task, copies=8, most_updates=250_000)
        if not self.replayed_steps():
            keys["batch_size"] = 64 if task.team.images else 128
        if self.is_offline:
            keys["conservative"] = 0.01
        if not self.model:
            keys["dueling"] = True
        if task.has_large_frames and not self.model:
            keys |= {
                **FRAME_NETWORK,
                "updates_per_step": 0.125,
                "learning_rate": {"start": 5e-4, "end": 0.0},
            }
        return keys

    def build_model(self, team: "Team", seed: SeedSequence) -> "Model":
        from oarlock.models import DQNModel

        return DQNModel(team, seed=seed, **self.model_options(team))

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import DQN

        return DQN(model, **self.algorithm_options())

    def build_agent(self, team: "Team", seed: SeedSequence, search: Sequence[Path] = ()) -> "Agent":
        from oarlock.agents import DQNAgent
        from oarlock.models import adapted

        self.require_discrete_actions(team)
        if not self.for_teams:
            self.require_one_agent(team, "iql, vdn or qmix")
        model_seed, algorithm_seed, agent_seed = seed.spawn(3)
        algorithm = self.new_algorithm(team, model_seed, algorithm_seed, search)
        if bool(self.recurrent) != bool(adapted(algorithm.model).memory_size):
            fault = "no memory, and recurrent is set" if self.recurrent else "memory: set recurrent"
            raise InputError(f"model: {self.model or type(algorithm.model).__name__} has {fault}.")
        return DQNAgent(
            algorithm,
            epsilon=self.usual_epsilon() if self.epsilon is None else self.schedule(self.epsilon),
            learning_rate=self.schedule(self.learning_rate),
            **self.agent_options(algorithm, team, agent_seed),
        )

    def model_options(self, team: "Team") -> dict[str, Any]:
        """For ``build_model``: the keyword arguments of a ``DQNModel``."""
        convolutions, hidden = self.convolutions_for(team), self.hidden
        if hidden is None and team.frame_shape is not None and convolutions:
            hidden = [512]
        elif hidden is None:
            hidden = [64 if self.for_teams else 128] * (1 if self.recurrent else 2)
        keys = {"dueling", "share_actor", "recurrent", "frame_scale", "normalise_features"}
        options = self.model_dump(include={*keys, "norm"})
        return {"hidden": hidden, "convolutions": convolutions, **options}

    def algorithm_options(self) -> dict[str, Any]:
        """For ``build_algorithm``: the keyword arguments of ``DQN``."""
        keys = {"gamma", "tau", "target_every", "double", "td_lambda", "max_grad_norm"}
        # An algorithm of a user's own may not take the option, unless its config asks for it.
        keys |= {"conservative"} if self.conservative else set()
        return self.model_dump(include=keys) | {
            "lr": self.schedule(self.learning_rate)(0),
            "n_step": self.replay.n_step,
            "huber": self.critic_loss == "huber",
        }

    def replayed_steps(self) -> int | None:
        return self.sequence_steps if self.recurrent or self.td_lambda else None

    def default_threads(self, cores: int) -> int:
        from oarlock.envs.atari import is_atari

        return min(cores, 4) if is_atari(self.env.id) else super().default_threads(cores)

    def unused_keys(self, team: "Team | None") -> Iterator[Unused]:
        yield True, "critic_hidden", f"in {self.algorithm}, which has no critic: use hidden"
        yield from super().unused_keys(team)
        yield not self.replayed_steps(), "sequence_steps", "without recurrent or td_lambda"


class IQLConfig(DQNConfig):
    uses_horizon = True
    for_teams = True
    turns: ClassVar[Any] = "apart"

    gamma: Gamma = 0.95
    hold_steps: Count = Field(1, ge=1)
    share_actor: ShareActor = False

    def usual_keys(self, task: "Task") -> dict[str, Any]:
        from oarlock.envs.sides import are_alike

        steps = self.total_steps
        is_long, is_plain = steps >= 2_000_000, not (self.replayed_steps() or self.model)
        most_updates = 50_000 if is_long and is_plain else 100_000
        keys = self.usual_replay(task, copies=8, most_updates=most_updates)
        if is_long:  # each of its rare updates does more
            keys |= {"tau": 0.05, "learning_rate": {"start": 2e-3, "end": 0.0}}
            # With less exploring, a team that finds one reward never finds the next.
            keys["epsilon"] = [[0, 1], [steps // 10, 0.25], [steps // 2, 0.2], [steps, 0.02]]
        if is_long and is_plain:  # without these, rare rewards are lost in the values' noise
            keys |= {"batch_size": 256, "hidden": [128, 128], "norm": "layer", "dueling": True}
            can_share = are_alike(task.team) and len({*task.team.roles}) < len(task.team)
            keys |= {"replay.capacity": 200_000, "share_actor": can_share}
        return keys | task.team_keys(self.learns_team_value)

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import IQL

        return IQL(model, **self.algorithm_options())


class VDNConfig(IQLConfig):
    uses_horizon = True
    learns_team_value, turns = True, None

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import VDN

        return VDN(model, **self.algorithm_options())


class QMIXConfig(IQLConfig):
    uses_horizon = True
    learns_team_value = reads_state = True
    turns = None

    mixer_width: Count = Field(32, ge=1, le=4096)
    """the width of the mixing layer"""
    mixer_hidden: Count = Field(64, ge=1, le=4096)
    """the width of the hypernetworks' hidden layer"""

    def build_model(self, team: "Team", seed: SeedSequence) -> "Model":
        from oarlock.models import QMIXModel

        sizes = self.model_dump(include={"mixer_width", "mixer_hidden"})
        return QMIXModel(team, seed=seed, **sizes, **self.model_options(team))

    def build_algorithm(self, model: "Model", team: "Team", seed: SeedSequence) -> "Algorithm":
        from oarlock.algorithms import QMIX

        return QMIX(model, **self.algorithm_options())
