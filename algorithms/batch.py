"""What goes into an off-policy update, and what comes out."""

import math
from dataclasses import dataclass
from typing import Any

from paddle import Tensor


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
    """B joint transitions of N agents. An optional field that is None is all ones."""

    obs: Tensor  # [B, obs_size]
    action: Tensor  # [B, action_size]
    reward: Tensor  # [B, N], the discounted sum over `horizon` steps
    next_obs: Tensor  # [B, obs_size], `horizon` steps later
    terminal: Tensor  # [B, N]: 1 where nothing follows; 0 at a time limit
    weight: Tensor | None = None  # [B, 1] importance weights of prioritised replay
    horizon: Tensor | None = None  # [B, 1]
    alive: Tensor | None = None  # [B, N]: 0 where the agent was absent
    mask: Tensor | None = None  # [B, action_size]: 0 where forbidden, or the agent is absent
    next_mask: Tensor | None = None  # [B, action_size]

    def __post_init__(self) -> None:
        self.rows, self.agents = self.obs.shape[0], math.prod(self.reward.shape[1:])
        self.reward = self.by_agent(self.reward, "reward")
        self.terminal = self.by_agent(self.terminal, "terminal")
        if self.terminal.dtype != self.reward.dtype:
            self.terminal = self.terminal.astype(self.reward.dtype)
        if self.alive is not None:
            self.alive = self.by_agent(self.alive, "alive")
        for name, mask in (("mask", self.mask), ("next_mask", self.next_mask)):
            if mask is not None:
                by_agent(mask, self.rows, self.action.shape[1], name)
        if self.weight is not None:
            self.weight = by_agent(self.weight, self.rows, 1, "weight")
        if self.horizon is not None:
            self.horizon = by_agent(self.horizon, self.rows, 1, "horizon")

    def by_agent(self, values: Tensor, name: str) -> Tensor:
        return by_agent(values, self.rows, self.agents, name)

    def average(self, losses: Tensor) -> Tensor:
        """[B, N] to a scalar: the mean over rows and the sum over present agents.

        A sum leaves each agent the gradient that it would have if it learned alone.
        """
        return (losses if self.alive is None else losses * self.alive).sum() / self.rows

    def td_loss(self, td_error: Tensor, huber: bool = False) -> Tensor:
        """The weighted ``average`` of the errors' squares, or of Huber's loss."""
        if huber:  # half the square up to an error of 1, and linear beyond
            clipped = td_error.clip(-1.0, 1.0)
            losses = clipped * (td_error - 0.5 * clipped)
        else:
            losses = td_error * td_error
        return self.average(losses if self.weight is None else losses * self.weight)


class Losses(tuple[Any, Any]):
    """Unpacks as PARL's pair ``(critic_loss, actor_loss)``, and also carries ``td_error`` [B, N].

    ``actor_loss`` is None after an update that left the actor alone. ``extras`` are further
    figures to log.
    """

    td_error: Any
    extras: dict[str, Any]

    def __new__(
        cls, critic_loss: Any, actor_loss: Any, td_error: Any, extras: dict[str, Any] | None = None
    ) -> "Losses":
        losses = super().__new__(cls, (critic_loss, actor_loss))
        losses.td_error, losses.extras = td_error, extras or {}
        return losses

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (*self, self.td_error, self.extras)

    @property
    def critic_loss(self) -> Any:
        return self[0]

    @property
    def actor_loss(self) -> Any:
        return self[1]
