"""DQN: Mnih et al. 2015, "Human-level control through deep reinforcement learning".

Double Q-learning: van Hasselt et al. 2016. Memory that is stored with a sequence: Kapturowski et
al. 2019, "Recurrent experience replay in distributed reinforcement learning".
"""

import copy
import math
from dataclasses import replace

import paddle
from paddle import Tensor

from oarlock.algorithms.base import Algorithm
from oarlock.algorithms.batch import Batch, Metrics
from oarlock.algorithms.bc import cloning_loss
from oarlock.algorithms.returns import lambda_returns, n_step_returns
from oarlock.compiler import compile
from oarlock.envs import ActionShape, Team
from oarlock.errors import InputError
from oarlock.models import ActionHead, QNetwork, adapted
from oarlock.models.fit import check_q_network
from oarlock.optim import Adam, TargetUpdate
from oarlock.state import Names


class DQN(Algorithm):
    """Q-learning with a target network. In a team, each agent learns alone.

    The model is a ``DQNModel``, or one written for PARL's DQN: calling it gives a value for each
    choice. The target moves by ``tau`` at every ``target_every``-th update. ``td_lambda`` and
    ``n_step`` lengthen the returns of sequences. ``conservative`` weighs CQL's penalty (Kumar et
    al. 2020), which lowers the values of choices that the batch did not take.
    """

    saved_fields: Names = ("target_model", "optimizer")
    setting_fields: Names = (
        "gamma",
        "td_lambda",
        "n_step",
        "tau",
        "target_every",
        "double",
        "huber",
        "conservative",
    )
    not_saved: Names = ("_update_target",)

    def __init__(
        self,
        model: paddle.nn.Layer,
        gamma: float = 0.99,
        lr: float = 1e-3,
        *,
        tau: float = 0.01,
        target_every: int = 1,
        double: bool = True,
        td_lambda: float = 0.0,
        n_step: int = 1,
        huber: bool = False,
        conservative: float = 0.0,
        max_grad_norm: float | None = None,
    ) -> None:
        if not (0 <= gamma <= 1 and 0 < tau <= 1):
            raise InputError(f"gamma must lie in [0, 1] and tau in (0, 1], not {gamma} and {tau}.")
        if td_lambda and n_step > 1:
            raise InputError("Choose td_lambda or n_step: each sets the length of a return.")
        super().__init__(model)
        self.gamma, self.td_lambda, self.n_step = gamma, td_lambda, n_step
        self.tau, self.target_every, self.double, self.huber = tau, target_every, double, huber
        self.conservative = conservative
        self.target_model = copy.deepcopy(model)
        self.target_model.eval()
        self._update_target = TargetUpdate(model, self.target_model)
        stacked = adapted(model).stacked and not self.mixes
        self.optimizer = Adam(model.parameters(), lr, max_grad_norm=max_grad_norm, stacked=stacked)

    @compile(any_model=False)
    def predict(self, obs: Tensor) -> Tensor:
        """[B, action_size]: the value of each choice."""
        return self.model(obs)

    @compile(any_model=False)
    def predict_step(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.model.unroll(obs, memory, None)

    @compile(any_model=False)
    def update(self, batch: Batch) -> Metrics:
        """One update, on transitions or on sequences. Actions are one-hot, or PARL's indices."""
        q, next_q, target_q = self._q_values(batch)
        if math.prod(batch.action.shape) == batch.rows and q.shape[1] > 1:
            indices = batch.action.reshape([batch.rows]).astype("int64")
            batch = replace(batch, action=paddle.nn.functional.one_hot(indices, q.shape[1]))
        head = self.head_for(batch.action)
        transitions = _without_padding(batch.as_team(head) if self.mixes else batch)
        with paddle.no_grad():
            best = head.best(next_q if self.double else target_q, batch.next_mask)
            best = best * head.to_columns(1 - batch.terminal)
            next_values = self.action_values(
                self.target_model, target_q, best, batch.next_obs, batch.next_mask
            )
            target = self._returns(transitions, next_values)

        values = self.action_values(self.model, q, batch.action, batch.obs, batch.mask)
        td_error = transitions.by_agent(values, "Q") - target
        valid_share = 1.0 if batch.valid is None else batch.valid.mean()
        loss = transitions.td_loss(td_error, self.huber) / valid_share
        if self.conservative:  # logsumexp(Q) - Q(a) is a cross-entropy, with Q for the logits
            penalty = _without_padding(batch).average(
                cloning_loss(head, q, batch.action, batch.mask)
            )
            loss = loss + self.conservative * penalty / valid_share
        self.optimizer.minimise(loss)
        if self.optimizer.steps % self.target_every == 0:
            self._update_target(self.tau)
        mean = transitions.average(values.detach()) / (valid_share * transitions.agents)
        return {"loss": loss, "value": mean, "td_error": td_error.expand(batch.reward.shape)}

    def action_values(
        self, model: paddle.nn.Layer, q: Tensor, action: Tensor, obs: Tensor, mask: Tensor | None
    ) -> Tensor:
        """The value of a joint action: [B, N], or [B, 1] if it ``mixes``.

        ``q`` is the value of every choice by ``model``, which is the learning one or the target.
        ``action`` is one-hot, and all zeros for an agent that is absent or has terminated.
        """
        return self.mix(model, self.head_for(action).by_agent(q * action), obs)

    def mix(self, model: paddle.nn.Layer, values: Tensor, obs: Tensor) -> Tensor:
        """``action_values``, from each agent's value of its own action, [B, N]."""
        return values

    def head_for(self, q: Tensor) -> ActionHead:
        """The model's ``ActionHead``. One written for PARL has one group of choices."""
        return adapted(self.model).head_for(ActionShape.discrete(q.shape[1]))

    def sync_target(self, decay: float = 0.0) -> None:
        """``target = decay * target + (1 - decay) * model``"""
        self._update_target(1 - decay)

    def check_fit(self, team: Team, name: str) -> None:
        check_q_network(name, self.model, team)

    def _q_values(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Q(s), Q(s') and the target's Q(s')."""
        model: QNetwork = adapted(self.model)
        target: QNetwork = adapted(self.target_model)
        if batch.memory is None:
            q = model(batch.obs)
            with paddle.no_grad():
                return q, model(batch.next_obs), target(batch.next_obs)
        count, keep = batch.memory.shape[0], batch.alive  # an absent agent's hidden state is zeroed
        obs = paddle.concat([batch.obs[:count], batch.next_obs])
        keep = None if keep is None else paddle.concat([paddle.ones_like(keep[:count]), keep])
        q = model.unroll(obs, batch.memory, keep)[0]
        with paddle.no_grad():
            target_q = target.unroll(obs, batch.memory, keep)[0]
        return q[:-count], q[count:], target_q[count:]

    def _returns(self, batch: Batch, next_values: Tensor) -> Tensor:
        if batch.valid is None or not (self.td_lambda or self.n_step > 1):
            return batch.td_target(next_values, self.gamma)
        rewards, values, terminal, counted = (
            paddle.reshape(x, [*batch.valid.shape, -1])
            for x in (batch.reward, next_values, batch.terminal, batch.alive)
        )
        ended = 1 - counted.roll(-1, axis=0)  # the last step's makes no difference
        if self.td_lambda:
            returns = lambda_returns(rewards, values, terminal, ended, self.gamma, self.td_lambda)
        else:
            returns = n_step_returns(rewards, values, terminal, ended, self.gamma, self.n_step)
        return returns.reshape(batch.reward.shape)


def _without_padding(batch: Batch) -> Batch:
    """Masks the padding steps of sequences out of the loss."""
    if batch.valid is None:
        return batch
    alive = paddle.ones_like(batch.reward) if batch.alive is None else batch.alive
    return replace(batch, alive=alive * batch.valid.reshape([-1, 1]))
