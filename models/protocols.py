"""What each family of algorithms needs of a Model, and the one adapter for PARL's models.

B is the batch and N the number of agents. ``StackedGRU`` gives the shapes of sequences.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np
import paddle
from paddle import Tensor

from oarlock.envs import ActionShape, Team
from oarlock.errors import InputError
from oarlock.models.actions import ActionHead
from oarlock.models.base import Model, TeamModel


class Networks(Protocol):
    """Attributes common to all models. ``Model`` and ``TeamModel`` document each."""

    stacked: bool
    learning_only: Sequence[str]
    reads_state: bool
    memory_size: int
    has_central_critics: bool

    @property
    def team(self) -> Team | None: ...
    @property
    def action_head(self) -> ActionHead | None: ...
    def head_for(self, usual: ActionShape) -> ActionHead: ...
    def memory_owners(self) -> np.ndarray: ...
    def alone(self, agent: int) -> TeamModel | None: ...


class PolicyValue(Networks, Protocol):
    """A stochastic policy and a state value, as in ``MAPPOModel``."""

    def policy(self, obs: Tensor) -> Tensor:
        """Logits and means. With any continuous action, log standard deviations follow."""

    def value(self, obs: Tensor) -> Tensor:
        """[B, N]"""

    def policy_and_value(self, obs: Tensor) -> tuple[Tensor, Tensor]: ...

    def unroll(self, obs: Tensor, memory: Tensor, keep: Tensor | None) -> tuple[Tensor, ...]:
        """With memory: ``policy_and_value`` over steps, and the hidden state after them."""

    def get_actor_params(self) -> list[Tensor]: ...
    def get_critic_params(self) -> list[Tensor]: ...


class ActorCritic(Networks, Protocol):
    """An actor and a critic of its actions, as in ``MADDPGModel`` and ``SACModel``."""

    def policy(self, obs: Tensor) -> Tensor:
        """Actions in [-1, 1], and logits. For SAC, a pair: means and log standard deviations."""

    def logits(self, obs: Tensor) -> Tensor:
        """The policy's output before tanh, for a penalty on it."""

    def value(self, obs: Tensor, action: Tensor) -> Tensor:
        """Q [B, N]. With twin critics, a pair."""

    def Q1(self, obs: Tensor, action: Tensor) -> Tensor: ...
    def value_of_own_action(self, obs: Tensor, action: Tensor, own_action: Tensor) -> Tensor: ...
    def get_actor_params(self) -> list[Tensor]: ...
    def get_critic_params(self) -> list[Tensor]: ...


class QNetwork(Networks, Protocol):
    """A value for each discrete choice, as in ``DQNModel``."""

    def __call__(self, obs: Tensor) -> Tensor:
        """[B, action_size]"""

    def unroll(self, obs: Tensor, memory: Tensor, keep: Tensor | None) -> tuple[Tensor, ...]:
        """With memory: the values over steps, and the hidden state after them."""


class ParlModel:
    """Adapts any Paddle layer to the protocols, as far as it has their methods.

    The layer may define the attributes of a ``TeamModel``. Without an ``action_head`` it is
    single-agent, and may define an ``action_shape``. Only this class looks up these attributes.
    """

    def __init__(self, layer: paddle.nn.Layer) -> None:
        self.layer = layer
        self.team: Team | None = _declared(layer, "team", Team, None)
        self.action_head: ActionHead | None = _declared(layer, "action_head", ActionHead, None)
        self.action_shape: ActionShape | None = _declared(layer, "action_shape", ActionShape, None)
        self.stacked: bool = _declared(layer, "stacked", bool, False)
        self.learning_only: Sequence[str] = _declared(layer, "learning_only", Sequence, ())
        self.reads_state: bool = _declared(layer, "reads_state", bool, False)
        self.memory_size: int = _declared(layer, "memory_size", int, 0)
        self.has_central_critics: bool = _declared(layer, "has_central_critics", bool, False)
        self.takes_uint8: bool = _declared(layer, "takes_uint8", bool, False)

    def head_for(self, usual: ActionShape) -> ActionHead:
        return self.action_head or _lone_head(self.action_shape or usual)

    def memory_owners(self) -> np.ndarray:
        agents = 1 if self.action_head is None else len(self.action_head.sizes)
        return np.arange(agents).repeat(self.memory_size // agents)

    def alone(self, agent: int) -> None:
        return None

    def __call__(self, obs: Tensor) -> Tensor:
        return self.layer(obs)

    def __getattr__(self, method: str) -> Any:
        """Forwards the protocols' methods to the layer."""
        return getattr(vars(self).get("layer"), method)


def adapted(model: paddle.nn.Layer) -> Any:
    """Adapts the model to the protocols. The caller picks one by its type annotation."""
    return model if isinstance(model, TeamModel) else ParlModel(model)


def require_methods(model: paddle.nn.Layer, methods: Sequence[str], algorithm: str) -> None:
    for method in methods:
        if not callable(getattr(model, method, None)):
            name = type(model).__name__
            raise InputError(f"{algorithm} needs a model with {method}(), which {name} lacks.")


def compiles(model: paddle.nn.Layer) -> bool:
    """Whether every layer sets ``compiles``. A LayerList is only a container, so it is exempt."""
    return all(
        type(layer) is paddle.nn.LayerList or (isinstance(layer, Model) and layer.compiles)
        for layer in model.sublayers(include_self=True)
    )


def _declared(layer: paddle.nn.Layer, name: str, kind: type, default: Any) -> Any:
    """The layer's attribute if it is a ``kind``, else ``default``. Ignores same-named sublayers."""
    value = getattr(layer, name, None)
    return value if isinstance(value, kind) else default


@cache
def _lone_head(shape: ActionShape) -> ActionHead:
    return ActionHead([shape])
