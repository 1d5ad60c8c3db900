"""HAPPO: Kuba et al. 2022, "Trust region policy optimisation in multi-agent reinforcement
learning".

The agents take PPO's step one after another, in a random order. Each weighs its advantages by the
probability ratios of those before it, and so allows for how they have changed.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

import oarlock
from oarlock.algorithms import MAPPO, Batch, Metrics
from oarlock.envs import Team
from oarlock.models import Distribution, MAPPOModel, Seed, TeamModel, central_critics
from oarlock.optim import Adam
from oarlock.state import Stateful


class HAPPOModel(TeamModel):
    """An actor of its own for each agent, so that one can learn without running the others.

    It has ``MAPPOModel``'s methods and critics. The options are ``recurrent`` and ``convolutions``.
    """

    compiles = has_central_critics = True

    def __init__(
        self,
        team: Team,
        hidden: Sequence[int] = (64, 64),
        critic_hidden: Sequence[int] | None = None,
        *,
        seed: Seed = None,
        **options: Any,
    ) -> None:
        super().__init__(team)
        rng, options = np.random.default_rng(seed), {"convolutions": "auto", **options}
        self.actors = paddle.nn.LayerList(
            MAPPOModel(team.only(agent), hidden, critic=None, seed=rng, **options)
            for agent in range(len(team))
        )
        critic_hidden = hidden if critic_hidden is None else critic_hidden
        self.critic = central_critics(team, critic_hidden, seed=rng, **options)
        self.critic.make_orthogonal(1.0, rng)
        self.reads_state, self.memory_size = team.state_size > 0, 2 * self.critic.memory_size

    def policy(self, obs: Tensor) -> Tensor:
        return self._unroll_actors(obs, [None] * len(self.team), None)[0]

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs)

    def policy_and_value(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy(obs), self.value(obs)

    def unroll(self, obs: Tensor, memory: Tensor, keep: Tensor | None) -> tuple[Tensor, ...]:
        actors, critics = memory.split(2, axis=1)
        output, after = self._unroll_actors(obs, actors.split(len(self.team), axis=1), keep)
        values, critics = self.critic.unroll(obs, memory=critics, keep=keep)
        return output, values, paddle.concat([*after, critics], axis=1)

    def memory_owners(self) -> np.ndarray:
        return np.tile(np.arange(len(self.team)).repeat(self.actors[0].memory_size), 2)

    def alone(self, agent: int) -> MAPPOModel:
        return self.actors[agent]

    def _unroll_actors(
        self, obs: Tensor, memories: Sequence[Tensor | None], keep: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        outputs, log_stds, after = [], [], []
        for agent, actor in enumerate(self.actors):
            own_keep = None if keep is None else keep[:, agent : agent + 1]
            own_obs = obs[:, self.team.obs_slices[agent]]
            output, memory = actor.unroll_policy(own_obs, memories[agent], own_keep)
            own = Distribution.of_policy(actor.action_head, output)
            outputs.append(own.output)
            log_stds.append(paddle.zeros_like(output) if own.log_std is None else own.log_std)
            after.append(memory)
        return paddle.concat(
            outputs + ([] if self.action_head.all_discrete else log_stds), 1
        ), after


class Turn(Stateful):
    """One agent's actor, with its own optimiser."""

    not_saved = ("actor",)  # it is a part of the model

    def __init__(self, actor: MAPPOModel, optimizer: Adam, mean_losses: bool) -> None:
        self.actor, self.optimizer, self.mean_losses = actor, optimizer, mean_losses

    @oarlock.compile
    def update(
        self, batch: Batch, weight: Tensor, clip_range: float, bounds_weight: float
    ) -> tuple[Tensor, ...]:
        """One step on this agent's ``batch``. Gives its loss, entropy and the next ``weight``."""
        reduce = batch.mean if self.mean_losses else batch.sum
        policy, ratio = self._policy_and_ratio(batch)
        advantages = weight * batch.advantages  # the paper's M, of its equation 10
        clipped = ratio.clip(1 - clip_range, 1 + clip_range)
        loss = -reduce(paddle.minimum(ratio * advantages, clipped * advantages))  # equation 11
        entropy = reduce(policy.entropy())
        self.optimizer.learning_rate = batch.learning_rate
        total = loss - entropy * batch.entropy_bonus
        if bounds_weight and not policy.head.all_discrete:
            total = total + bounds_weight * reduce(policy.overshoot())
        self.optimizer.minimise(total)
        with paddle.no_grad():
            return loss, entropy, weight * self._policy_and_ratio(batch)[1]

    def _policy_and_ratio(self, batch: Batch) -> tuple[Distribution, Tensor]:
        output, _ = self.actor.unroll_policy(batch.obs, batch.memory, batch.keep)
        policy = Distribution.of_policy(self.actor.action_head, output, batch.mask)
        change = policy.log_prob(batch.action) - batch.log_probs
        return policy, (change if batch.alive is None else change * batch.alive).exp()


class HAPPO(MAPPO):
    """The model is a ``HAPPOModel``. ``seed`` orders the turns. Other options are MAPPO's."""

    def __init__(self, model: HAPPOModel, *given: Any, seed: Seed = None, **options: Any) -> None:
        if not isinstance(model, HAPPOModel):
            raise oarlock.InputError(f"HAPPO needs a HAPPOModel, not a {type(model).__name__}.")
        super().__init__(model, *given, **options)
        if self.magnet or self.barrier:
            raise oarlock.InputError("HAPPO has no magnet or barrier. MAPPO has both.")
        self.rng = np.random.default_rng(seed)
        self.turns = [
            Turn(actor, self.new_optimizer(actor.parameters()), self.mean_losses)
            for actor in model.actors
        ]

    def build_optimizers(self) -> tuple[None, Adam]:
        return None, self.new_optimizer(self.model.critic.parameters(), stacked=True)

    @oarlock.eager  # the order changes from one update to the next
    def update(self, batch: Batch) -> Metrics:
        weight, policy_loss, entropy = paddle.ones([batch.rows, 1]), 0.0, 0.0
        for agent in self.rng.permutation(len(self.turns)).tolist():
            own = self._batch_of(agent, batch)
            options = self.clip_range, self.bounds_weight
            loss, own_entropy, weight = self.turns[agent].update(own, weight, *options)
            policy_loss, entropy = policy_loss + loss, entropy + own_entropy
        value_loss = self._update_critics(batch)
        total = policy_loss - entropy * batch.entropy_bonus + self.vf_loss_coeff * value_loss
        return {
            "total_loss": total,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
        }

    @oarlock.compile
    def _update_critics(self, batch: Batch) -> Tensor:
        if batch.memory is None:
            values = self.model.value(batch.obs)
        else:
            memory = batch.memory.split(2, axis=1)[1]
            values = self.model.critic.unroll(batch.obs, memory=memory, keep=batch.keep)[0]
        loss = self.reduce(batch, self.value_loss(values, batch.target_values, batch.values))
        assert self.critic_optimizer is not None
        self.critic_optimizer.learning_rate = batch.learning_rate
        self.critic_optimizer.minimise(self.vf_loss_coeff * loss)
        return loss

    def _batch_of(self, agent: int, batch: Batch) -> Batch:
        """That agent's columns."""
        team, width = self.model.team, self.model.actors[agent].memory_size
        ends = [0, *accumulate(x.continuous + len(x.choices) for x in team.actions)]
        columns = dict.fromkeys(
            ("advantages", "log_probs", "alive", "keep"), slice(agent, agent + 1)
        )
        columns |= {"obs": team.obs_slices[agent], "mask": team.action_slices[agent]}
        columns["action"] = slice(ends[agent], ends[agent + 1])
        columns["memory"] = slice(agent * width, (agent + 1) * width)
        given = vars(batch)
        own = {name: given[name][:, at] for name, at in columns.items() if given[name] is not None}
        return Batch(**own, learning_rate=batch.learning_rate, entropy_bonus=batch.entropy_bonus)
