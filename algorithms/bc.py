"""Behaviour cloning: Pomerleau 1991, "Efficient training of artificial neural networks"."""

import numpy as np
import paddle
from paddle import Tensor

from oarlock.algorithms.base import Algorithm
from oarlock.algorithms.batch import Batch, Metrics
from oarlock.compiler import compile
from oarlock.envs import ActionShape
from oarlock.models import ActionHead, Distribution, adapted
from oarlock.models.protocols import require_methods
from oarlock.optim import Adam
from oarlock.state import Names


class BC(Algorithm):
    """Learns to take the logged actions. ``policy(obs)`` gives actions in [-1, 1], and logits."""

    gives_logits = True
    saved_fields: Names = ("optimizer", "rng")

    def __init__(
        self,
        model: paddle.nn.Layer,
        lr: float = 1e-3,
        *,
        seed: int | np.random.SeedSequence | None = None,
    ) -> None:
        require_methods(model, ["policy"], "BC")
        super().__init__(model)
        self.optimizer, self.rng = Adam(model.parameters(), lr), np.random.default_rng(seed)

    @compile(any_model=False)
    def predict(self, obs: Tensor) -> Tensor:
        return self.model.policy(obs)

    def sample(self, obs: Tensor, mask: Tensor | None = None) -> Tensor:
        """Each choice as often as the log has it, and continuous actions with no noise."""
        output = self.model.policy(obs)
        return self._head_for(output).sample(output, mask, self.rng)

    @compile(any_model=False)
    def update(self, batch: Batch) -> Metrics:
        output = self.model.policy(batch.obs)
        loss = batch.average(cloning_loss(self._head_for(output), output, batch.action, batch.mask))
        self.optimizer.minimise(loss)
        return {"loss": loss}

    def _head_for(self, output: Tensor) -> ActionHead:
        return adapted(self.model).head_for(ActionShape(output.shape[1]))


def cloning_loss(head: ActionHead, output: Tensor, action: Tensor, mask: Tensor | None) -> Tensor:
    """[B, N]: the squared error of each continuous value, plus the cross-entropy of each choice."""
    losses = head.by_span(output - action, paddle.zeros_like, paddle.square)
    if head.any_discrete:
        log_probs = Distribution(head, output, mask=mask).log_probs
        losses = losses - head.by_span(action * log_probs, continuous=paddle.zeros_like)
    return head.by_agent(losses)
