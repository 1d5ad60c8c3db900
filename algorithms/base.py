"""The base of every Algorithm."""

from typing import Any, ClassVar

from paddle import Tensor

from oarlock.algorithms.batch import Batch, Metrics
from oarlock.bridge import bases
from oarlock.compiler.marks import compiled_like_update
from oarlock.envs import Team
from oarlock.state import Names, Stateful


class Algorithm(bases.Algorithm, Stateful):
    """Defines losses and updates on tensors. A ``parl.Algorithm`` that can save all it holds.

    A subclass gives ``update`` and ``predict``. One written as for PARL gives ``learn`` instead.
    """

    saved_fields: Names = ("model",)
    #: Whether a team learns one value from one reward. Rewards that differ are then refused.
    mixes: ClassVar[bool] = False
    #: Whether the scores that ``predict`` gives to choices are the logits of a stochastic policy.
    gives_logits: ClassVar[bool] = False

    def update(self, batch: Batch) -> Metrics:
        """One step of learning."""
        raise NotImplementedError(f"{type(self).__name__} lacks update().")

    @compiled_like_update
    def learn(self, *fields: Tensor, **named: Any) -> Any:
        """``update``, on the fields of a ``Batch``. This is what an Agent calls."""
        return self.update(Batch.of(*fields, **named))

    def predict(self, obs: Tensor) -> Tensor:
        """The best action: values in [-1, 1], or a score for each choice. It draws no noise."""
        raise NotImplementedError(f"{type(self).__name__} lacks predict().")

    def sample(self, obs: Tensor, *mask: Tensor) -> Tensor:
        """An exploring action, for an agent that explores by ``Sampling``."""
        raise NotImplementedError(f"{type(self).__name__} lacks sample().")

    def predict_step(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """``predict`` for a model with memory, and its hidden state after that step."""
        raise NotImplementedError(f"{type(self).__name__} lacks predict_step().")

    def state_values(self, obs: Tensor, mask: Tensor | None, memory: Tensor | None) -> Tensor:
        """[B, N], or [B, 1] if it ``mixes``: the values from which a rollout's targets go on."""
        raise NotImplementedError(f"{type(self).__name__} lacks state_values().")

    def check_fit(self, team: Team, name: str) -> None:
        """May raise InputError if the user's model, which a config calls ``name``, does not fit."""
