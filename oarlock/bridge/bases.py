"""Model, Algorithm and Agent. They subclass PARL's classes if PARL is installed.

Only this module makes that choice. The classes define every method themselves, so the fallback
bases add nothing and behaviour is the same either way.
"""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import paddle

from oarlock.bridge import hook
from oarlock.bridge.pdparams import read_pdparams
from oarlock.bridge.weights import Weights, blend_weights, read_weights, write_weights
from oarlock.errors import InputError

__all__ = ["Agent", "Algorithm", "Model", "Weights", "parl_version"]

# Paddle's handler answers SIGTERM with a C++ trace, and can hang the process.
paddle.disable_signal_handler()


def _choose() -> tuple[str | None, Any, Any, Any]:
    version = hook.installed_version()
    if version == hook.PARL_VERSION:
        from parl.core import paddle as core

        return version, core.Model, core.Algorithm, core.Agent
    if version is not None:
        warnings.warn(
            f"Oarlock works with parl {hook.PARL_VERSION}, not {version}, so it runs without "
            f"PARL. To change that: {hook.ADD_PARL}",
            stacklevel=2,
        )
    return None, paddle.nn.Layer, object, object


_ModelBase: Any
_AlgorithmBase: Any
_AgentBase: Any
_version, _ModelBase, _AlgorithmBase, _AgentBase = _choose()


def parl_version() -> str | None:
    """The version of PARL that these classes extend, or None if they run without it."""
    return _version


class Model(_ModelBase):
    """A network. ``train`` and ``eval`` are those of ``paddle.nn.Layer``."""

    def get_weights(self) -> Weights:
        """Copies of the parameters and persistable buffers, by name."""
        return read_weights(self)

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Write all the weights in place, or raise InputError and change nothing."""
        write_weights(self, weights)

    def sync_weights_to(self, target_model: paddle.nn.Layer, decay: float = 0.0) -> None:
        """Set the target to ``decay * target + (1 - decay) * self``, and copy buffers to it."""
        blend_weights(self, target_model, decay)


class Algorithm(_AlgorithmBase):
    """Losses and updates of ``model``, which may be any Paddle layer."""

    def __init__(self, model: paddle.nn.Layer) -> None:
        # PARL's constructor does the same, but accepts only a parl.Model.
        if not isinstance(model, paddle.nn.Layer):
            raise InputError(f"An Algorithm takes a Model or a Paddle layer, not {_kind(model)}.")
        self.model = model

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def get_weights(self) -> Weights:
        if _defines(self.model, "get_weights"):
            return self.model.get_weights()
        return read_weights(self.model)

    def set_weights(self, params: Mapping[str, Any]) -> None:
        if _defines(self.model, "set_weights"):
            self.model.set_weights(params)
        else:
            write_weights(self.model, params)


class Agent(_AgentBase):
    """Connects an env's NumPy arrays to ``alg``, the Algorithm."""

    def __init__(self, algorithm: Any) -> None:
        if not isinstance(algorithm, _AlgorithmBase if _version else Algorithm):
            raise InputError(f"An Agent takes an Algorithm, not {_kind(algorithm)}.")
        self.alg = algorithm
        self.training = True

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def get_weights(self, *args: Any, **kwargs: Any) -> Weights:
        return self.alg.get_weights(*args, **kwargs)

    def set_weights(self, weights: Mapping[str, Any], *args: Any, **kwargs: Any) -> None:
        self.alg.set_weights(weights, *args, **kwargs)

    def save(self, save_path: str | os.PathLike[str], model: paddle.nn.Layer | None = None) -> None:
        """Write the weights of ``model`` (by default the algorithm's) in PARL's file format."""
        model = self.alg.model if model is None else model
        paddle.save(model.state_dict(), os.fspath(save_path))

    def restore(
        self, save_path: str | os.PathLike[str], model: paddle.nn.Layer | None = None
    ) -> None:
        """Load what ``save`` wrote, or raise InputError and change nothing."""
        write_weights(self.alg.model if model is None else model, read_pdparams(save_path))

    def train(self) -> None:
        self.alg.model.train()
        self.training = True

    def eval(self) -> None:
        self.alg.model.eval()
        self.training = False


def _defines(model: paddle.nn.Layer, method: str) -> bool:
    """Whether the model has such a method, other than the unpatched one of ``parl.Model``."""
    return getattr(type(model), method, None) not in (None, getattr(_ModelBase, method, None))


def _kind(value: object) -> str:
    return f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
