"""What goes into every update, and what comes out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import paddle
from paddle import Tensor

from oarlock.models import ActionHead

#: An update's result: numbers to log, by name. ``td_error`` [B, N] sets a replay's priorities.
Metrics = dict[str, Tensor]

_OF_EACH_AGENT = (
    *("reward", "terminal", "alive", "advantages", "target_values", "values", "log_probs"),
    *("ended", "final_values"),
)


def by_agent(values: Tensor, rows: int, agents: int, name: str) -> Tensor:
    """``values`` as [rows, agents]. Paddle would broadcast [B] against [B, 1] without a word."""
    shape = list(values.shape)
    if shape == [rows, agents]:
        return values
    if shape == [rows] and agents == 1:
        return values.reshape([rows, 1])
    raise ValueError(f"{name} must be shaped {[rows, agents]}, not {shape}.")


@dataclass
class Batch:
    """B rows of a team of N agents. A field that its learner does not give is None.

    With memory, the rows are of sequences: all their first steps, then all their second, and so on.
    """

    obs: Tensor  # [B, obs_size]; the global state follows, for a model that reads it
    action: Tensor  # [B, action_size], one-hot; from a Distribution, as its `sample` gave it

    # From a replay.
    reward: Tensor = None  # [B, N], the discounted sum over `horizon` steps
    next_obs: Tensor = None  # `horizon` steps later
    terminal: Tensor = None  # [B, N]: 1 where nothing follows; 0 at a time limit
    weight: Tensor | None = None  # [B, 1] importance weights of prioritised replay
    horizon: Tensor | None = None  # [B, 1]

    # Where agents come and go, or actions are masked.
    alive: Tensor | None = None  # [B, N]: 0 where the agent was absent
    mask: Tensor | None = None  # [B, action_size]: 0 where forbidden, or the agent is absent
    next_mask: Tensor | None = None

    # Of sequences.
    valid: Tensor | None = None  # [steps, sequences]: 0 for the padding after a sequence's end
    memory: Tensor | None = None  # [sequences, size]: the hidden state with which each began
    keep: Tensor | None = None  # [B, N]: the reset mask, 0 where the hidden state was zeroed

    # From a rollout. Each tensor is [B, N].
    advantages: Tensor = None
    target_values: Tensor = None
    values: Tensor | None = None  # when the agent acted
    log_probs: Tensor = None  # of the action, when it was taken
    ended: Tensor = None  # 1 where no return may reach past this step
    final_values: Tensor = None  # of what such a step, or the last, led to
    # The present values of an A2CAgent's schedules.
    learning_rate: float = None  # type: ignore[assignment]
    entropy_bonus: float = None  # type: ignore[assignment]

    extras: dict[str, Any] = field(default_factory=dict)  # an agent's notes, a learner's targets

    def __post_init__(self) -> None:
        given = {name: x for name in _OF_EACH_AGENT if (x := vars(self)[name]) is not None}
        self.rows = self.obs.shape[0]
        self.agents = next((math.prod(x.shape[1:]) for x in given.values()), 1)
        vars(self).update({name: self.by_agent(x, name) for name, x in given.items()})
        if self.terminal is not None and self.terminal.dtype != self.reward.dtype:
            self.terminal = self.terminal.astype(self.reward.dtype)
        if self.next_obs is not None:
            for name, mask in (("mask", self.mask), ("next_mask", self.next_mask)):
                if mask is not None:
                    by_agent(mask, self.rows, self.action.shape[1], name)
        if self.weight is not None:
            self.weight = by_agent(self.weight, self.rows, 1, "weight")
        if self.horizon is not None:
            self.horizon = by_agent(self.horizon, self.rows, 1, "horizon")

    @classmethod
    def of(cls, *fields: Tensor, **named: Any) -> Self:
        """As the constructor, but names that are no field of its own go into ``extras``."""
        known = {name: named.pop(name) for name in cls.__dataclass_fields__.keys() & named.keys()}
        known["extras"] = named
        return cls(*fields, **known)

    def by_agent(self, values: Tensor, name: str) -> Tensor:
        """``values`` as [B, N], or an error that calls them ``name``."""
        return by_agent(values, self.rows, self.agents, name)

    def sum(self, losses: Tensor) -> Tensor:
        """[B, N] to a scalar: the sum over rows and over the agents that are present."""
        return (losses if self.alive is None else losses * self.alive).sum()

    def average(self, losses: Tensor) -> Tensor:
        """``sum`` divided by B, so a row at which an agent is absent counts as a loss of 0."""
        return self.sum(losses) / self.rows

    def mean(self, losses: Tensor) -> Tensor:
        """The sum over agents of each one's mean over the rows at which it is present."""
        if self.alive is None:
            return (losses * (1 / self.rows)).sum()
        return (losses * (self.alive / self.alive.sum(axis=0).clip(min=1))).sum()

    def td_target(self, next_values: Tensor, gamma: float, reward_scale: float = 1.0) -> Tensor:
        """r + gamma^n (1 - terminal) next_values"""
        discount = gamma if self.horizon is None else gamma**self.horizon
        reward = self.reward if reward_scale == 1 else reward_scale * self.reward
        return reward + (1 - self.terminal) * discount * self.by_agent(next_values, "value()")

    def td_loss(self, td_error: Tensor, huber: bool = False) -> Tensor:
        """The weighted ``average`` of the errors' squares, or of Huber's loss."""
        if huber:  # half the square up to an error of 1, and linear beyond
            clipped = td_error.clip(-1.0, 1.0)
            losses = clipped * (td_error - 0.5 * clipped)
        else:
            losses = td_error * td_error
        return self.average(losses if self.weight is None else losses * self.weight)

    def as_team(self, head: ActionHead) -> Self:
        """With one ``reward`` and one ``terminal``: the team goes on while any agent does."""
        acted = paddle.ones_like(self.reward) if self.alive is None else self.alive
        reward = (self.reward * acted).sum(1, keepdim=True) / acted.sum(1, keepdim=True).clip(1)
        goes_on = 1 - self.terminal
        if self.next_mask is not None:  # an absent agent's mask allows nothing
            goes_on = goes_on * head.by_agent(self.next_mask).clip(max=1)
        return replace(self, reward=reward, terminal=1 - goes_on.max(1, keepdim=True), alive=None)


class Losses(tuple[Any, ...]):
    """What ``learn`` gives where PARL's gives a tuple. It unpacks as PARL's does.

    It also has all of the update's ``metrics``, each of which is an attribute too. A loss that
    the update did not give unpacks as None.
    """

    metrics: dict[str, Any]
    names: Sequence[str]

    def __new__(cls, metrics: dict[str, Any], names: Sequence[str]) -> Self:
        losses = tuple.__new__(cls, [metrics.get(name) for name in names])
        losses.metrics, losses.names = metrics, names
        return losses

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.metrics, self.names

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["metrics"][name]
        except KeyError:
            raise AttributeError(f"The update gave no {name!r}.") from None
