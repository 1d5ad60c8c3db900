"""PQN: Gallici et al. 2025, "Simplifying deep temporal difference learning".

It is Q-learning from the rollouts of many envs. Layer normalisation keeps it stable, so it needs no
replay and no target network.
"""

import paddle
from paddle import Tensor

import oarlock
from oarlock.algorithms import Algorithm, Batch, Metrics
from oarlock.envs import ActionShape
from oarlock.models import QNetwork, adapted
from oarlock.optim import Adam


class PQN(Algorithm):
    """The model is a ``DQNModel``. A team's value is the sum of its agents', as in VDN."""

    mixes = True

    def __init__(
        self, model: paddle.nn.Layer, learning_rate: float, max_grad_norm: float | None = 10.0
    ) -> None:
        super().__init__(model)
        self.optimizer = Adam(model.parameters(), learning_rate, max_grad_norm=max_grad_norm)

    @oarlock.compile(any_model=False)
    def update(self, batch: Batch) -> Metrics:
        """Moves Q(s, a) towards the Q(lambda) return that the learner found."""
        q = self._q_values(batch.obs, batch.memory, batch.keep)
        values = (q * batch.action).sum(axis=1, keepdim=True)  # an absent agent's action is zero
        errors = values - batch.target_values[:, :1]  # each agent has the team's target
        counted = paddle.ones_like(errors) if batch.alive is None else batch.alive.max(1, True)
        shares = counted / counted.sum().clip(min=1)
        loss = (0.5 * errors.square() * shares).sum()
        self.optimizer.minimise(loss)
        return {"loss": loss, "value": (values.detach() * shares).sum()}

    @oarlock.compile(any_model=False)
    def state_values(self, obs: Tensor, mask: Tensor | None, memory: Tensor | None) -> Tensor:
        """The value of the best allowed action, summed over agents."""
        q = self._q_values(obs, memory, None)
        head = adapted(self.model).head_for(ActionShape.discrete(q.shape[1]))
        return (q * head.best(q, mask)).sum(axis=1, keepdim=True)

    @oarlock.compile(any_model=False)
    def predict(self, obs: Tensor) -> Tensor:
        return self.model(obs)

    @oarlock.compile(any_model=False)
    def predict_step(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.model.unroll(obs, memory, None)

    def _q_values(self, obs: Tensor, memory: Tensor | None, keep: Tensor | None) -> Tensor:
        model: QNetwork = adapted(self.model)
        return model(obs) if memory is None else model.unroll(obs, memory, keep)[0]
