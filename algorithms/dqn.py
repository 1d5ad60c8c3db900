"""DQN: Mnih et al. 2015, "Human-level control through deep reinforcement learning".

Double Q-learning: van Hasselt et al. 2016. Memory that is stored with a sequence: Kapturowski et
al. 2019, "Recurrent experience replay in distributed reinforcement learning".
"""

import copy
from dataclasses import replace

import paddle
from paddle import Tensor

from oarlock.algorithms.base import Algorithm
from oarlock.algorithms.batch import Batch
from oarlock.algorithms.returns import lambda_returns, n_step_returns
from oarlock.envs import ActionShape
from oarlock.errors import InputError
from oarlock.models import ActionHead
from oarlock.optim import Adam, TargetUpdate


class DQN(Algorithm):
    """Q-learning with a target network. In a team, each agent learns alone.

    The model is a ``DQNModel``, or one written for PARL's DQN: calling it gives a value for each
    choice. The target moves by ``tau`` at every ``target_every``-th update. ``td_lambda`` and
    ``n_step`` lengthen the returns of sequences.
    """

    _declared_state = "target_model optimizer"
    mixes = False  # whether the team learns one value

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
        max_grad_norm: float | None = None,
    ) -> None:
        if not (0 <= gamma <= 1 and 0 < tau <= 1):
            raise InputError(f"gamma must lie in [0, 1] and tau in (0, 1], not {gamma} and {tau}.")
        if td_lambda and n_step > 1:
            raise InputError("Choose td_lambda or n_step: each sets the length of a return.")
        super().__init__(model)
        self.gamma, self.td_lambda, self.n_step = gamma, td_lambda, n_step
        self.tau, self.target_every, self.double, self.huber = tau, target_every, double, huber
        self.head: ActionHead | None = getattr(model, "action_head", None)
        self.target_model = copy.deepcopy(model)
        self.target_model.eval()
        self._update_target = TargetUpdate(model, self.target_model)
        stacked = getattr(model, "stacked", False) and not self.mixes
        self.optimizer = Adam(model.parameters(), lr, max_grad_norm=max_grad_norm, stacked=stacked)

    def predict(self, obs: Tensor) -> Tensor:
        """[B, action_size]: the value of each choice."""
        return self.model(obs)

    def unroll(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """``predict`` for a model with memory, and its memory after that step."""
        return self.model.unroll(obs, memory, None)

    def learn(
        self,
        obs: Tensor,
        action: Tensor,
        reward: Tensor,
        next_obs: Tensor,
        terminal: Tensor,
        valid: Tensor | None = None,
        memory: Tensor | None = None,
        **optional: Tensor | None,
    ) -> dict[str, Tensor]:
        """One update. Actions are one-hot, and ``Batch`` lists the shapes and options.

        With ``valid`` [steps, sequences], the rows are of sequences, one step's after another's,
        which began with ``memory`` [sequences, size].
        """
        batch = Batch(obs, action, reward, next_obs, terminal, **optional)
        head = self.head or ActionHead([ActionShape.discrete(action.shape[1])])
        q, next_q, target_q = self._q_values(batch, memory)
        learned = _only_valid(self.learned_from(batch), valid)
        with paddle.no_grad():
            best = head.best(next_q if self.double else target_q, batch.next_mask)
            next_values = head.by_agent(target_q * best) * (1 - batch.terminal)
            next_values = self.mix(self.target_model, next_values, next_obs)
            target = self._returns(learned, next_values, valid)

        values = self.mix(self.model, head.by_agent(q * action), obs)
        td_error = learned.by_agent(values, "Q") - target
        share = 1.0 if valid is None else valid.mean()
        loss = learned.td_loss(td_error, self.huber) / share
        self.optimizer.minimise(loss)
        if self.optimizer.steps % self.target_every == 0:
            self._update_target(self.tau)
        mean = learned.average(values.detach()) / (share * learned.agents)
        return {"loss": loss, "value": mean, "td_error": td_error.expand(batch.reward.shape)}

    def mix(self, model: paddle.nn.Layer, values: Tensor, obs: Tensor) -> Tensor:
        """The values that are learned, from each agent's value of its action, [B, N]."""
        return values

    def learned_from(self, batch: Batch) -> Batch:
        """The batch with a ``reward``, ``terminal`` and ``alive`` for each value of ``mix``."""
        return batch

    def sync_target(self, decay: float = 0.0) -> None:
        """``target = decay * target + (1 - decay) * model``"""
        self._update_target(1 - decay)

    def _q_values(self, batch: Batch, memory: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Q(s), Q(s') and the target's Q(s')."""
        if memory is None:
            q = self.model(batch.obs)
            with paddle.no_grad():
                return q, self.model(batch.next_obs), self.target_model(batch.next_obs)
        count, keep = memory.shape[0], batch.alive  # an agent forgets while it is absent
        obs = paddle.concat([batch.obs[:count], batch.next_obs])
        keep = None if keep is None else paddle.concat([paddle.ones_like(keep[:count]), keep])
        q = self.model.unroll(obs, memory, keep)[0]
        with paddle.no_grad():
            target_q = self.target_model.unroll(obs, memory, keep)[0]
        return q[:-count], q[count:], target_q[count:]

    def _returns(self, batch: Batch, next_values: Tensor, valid: Tensor | None) -> Tensor:
        if valid is None or not (self.td_lambda or self.n_step > 1):
            discount = self.gamma if batch.horizon is None else self.gamma**batch.horizon
            return batch.reward + (1 - batch.terminal) * discount * next_values
        rewards, values, terminal, counted = (
            paddle.reshape(x, [*valid.shape, -1])
            for x in (batch.reward, next_values, batch.terminal, batch.alive)
        )
        ended = 1 - counted.roll(-1, axis=0)  # the last step's makes no difference
        if self.td_lambda:
            returns = lambda_returns(rewards, values, terminal, ended, self.gamma, self.td_lambda)
        else:
            returns = n_step_returns(rewards, values, terminal, ended, self.gamma, self.n_step)
        return returns.reshape(batch.reward.shape)


def _only_valid(batch: Batch, valid: Tensor | None) -> Batch:
    """Past a sequence's end, nobody is there."""
    if valid is None:
        return batch
    alive = paddle.ones_like(batch.reward) if batch.alive is None else batch.alive
    return replace(batch, alive=alive * valid.reshape([-1, 1]))
