"""The base of every Agent."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import numpy as np
import paddle

from oarlock.agents.normaliser import Normaliser
from oarlock.backend import device
from oarlock.backend.private import has_grad, set_has_grad
from oarlock.bridge import bases
from oarlock.bridge.pdparams import read_pdparams
from oarlock.compiler import method as compiler
from oarlock.envs import Observation
from oarlock.envs.team import FORBIDDEN
from oarlock.errors import InputError
from oarlock.state import Stateful


class _Acting:
    """A class, and not ``contextmanager``, whose cost would show in each step."""

    def __init__(self, layers: Sequence[paddle.nn.Layer]) -> None:
        self._layers = layers
        self._learning: list[dict[str, Any]] = []  # the attributes of those that were training

    def __enter__(self) -> None:
        # Layer.eval() walks the whole model, which would cost as much as a small forward pass.
        for layer in self._layers:
            if (attributes := layer.__dict__)["training"]:
                attributes["training"] = False
                self._learning.append(attributes)
        self._had_grad = has_grad()
        set_has_grad(False)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        set_has_grad(self._had_grad)
        for attributes in self._learning:
            attributes["training"] = True


class Agent(bases.Agent, Stateful):
    """Turns NumPy batches into tensors. A ``parl.Agent`` that can save all it holds.

    Hand-written loops call PARL's ``sample``, ``predict`` and ``learn``. The trainer acts through
    ``act``, and keeps ``steps`` at the run's count of environment steps. The last
    ``fresh_steps`` of those are the rollout being learned, and learning's schedules leave them out.
    In a hand-written loop, that rollout is what a built-in agent has sampled since it last learned.
    """

    _declared_state = "alg steps normaliser state_normaliser"
    not_saved: ClassVar[Sequence[str]] = ("updates_made", "fresh_steps")
    #: The notes of ``explore`` that a replay keeps, and gives to ``learn``.
    replayed_notes: ClassVar[Sequence[str]] = ()
    #: The gradient steps that the last ``learn`` took.
    updates_made = 1
    state_normaliser: Normaliser | None = None

    def __init__(self, algorithm: Any, normaliser: Normaliser | None = None) -> None:
        super().__init__(algorithm)
        self.normaliser = normaliser
        self.steps = 0
        self.fresh_steps = 0
        self._has_learned = False  # from the fresh steps
        self._layers = algorithm.model.sublayers(include_self=True)
        if normaliser is not None and self.reads_state:
            self.state_normaliser = Normaliser(algorithm.model.team.state_size)

    @property
    def reads_state(self) -> bool:
        """Whether learning needs the env's state."""
        return getattr(self.alg.model, "reads_state", False)

    def call(self, method: Callable[..., Any], *args: Any, **named: Any) -> Any:
        """Calls a method of the algorithm with arrays for its tensors, and gives arrays back.

        The tensors are float32. It is compiled if marked, or if the key ``compile`` covers it.
        """
        return compiler.call(method, args, named)

    def initial_state(self, copies: int) -> np.ndarray | None:
        """The memory [copies, size] with which an episode starts; None for an agent without any."""
        return None

    def act(
        self, obs: Observation, state: np.ndarray | None, *, explore: bool
    ) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray | None]:
        """Action rows, notes, and the next state. The caller keeps it, and resets it by episode.

        An agent with memory overrides this; any other, ``explore`` and ``exploit``.
        """
        return (*self.explore(obs), state) if explore else (self.exploit(obs), {}, state)

    def explore(self, obs: Observation) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Action rows for a batch of envs, and any notes that the learner should get with them."""
        return self.sample(obs.values, obs.mask), {}

    def exploit(self, obs: Observation) -> np.ndarray:
        """The best action rows. Must draw no random number, or evaluating would change the run."""
        return self.predict(obs.values, obs.mask)

    def predict(self, obs: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """The best actions for a batch. A forbidden choice gets a score too low to be taken."""
        with self.acting():
            rows = self.call(self.greedy, self.obs_tensor(obs))
        return rows if mask is None else np.where(mask, rows, np.float32(FORBIDDEN))

    def greedy(self, obs: paddle.Tensor) -> paddle.Tensor:
        """The best action rows, in Paddle operators alone: this is what gets exported."""
        return self.alg.predict(obs)

    def end_episodes(self, ended: np.ndarray | None = None) -> None:
        """Hears which env copies, [copies] bool, start a new episode; None means all."""

    def obs_tensor(self, obs: np.ndarray) -> paddle.Tensor:
        """Observations as the model takes them: normalised, float32, on the device."""
        return device.tensor(obs if self.normaliser is None else self.normaliser(obs))

    def acting(self) -> AbstractContextManager[None]:
        """No autograd, no dropout, and BatchNorm on its running statistics."""
        return _Acting(self._layers)

    def _count_steps(self, rows: int) -> None:
        self.steps += rows
        self.fresh_steps = rows if self._has_learned else self.fresh_steps + rows
        self._has_learned = False

    def _rollout_start(self) -> int:
        """The step at which learning reads its schedules."""
        self._has_learned = True
        return max(self.steps - self.fresh_steps, 0)

    def _observe(
        self, obs: np.ndarray, present: np.ndarray | None, state: np.ndarray | None
    ) -> None:
        """Feeds the normalisers."""
        if self.normaliser is not None:
            self.normaliser.update(obs, present)
        if state is not None and self.state_normaliser is not None:
            self.state_normaliser.update(state)

    def _inputs(
        self, obs: np.ndarray, present: np.ndarray | None = None, state: np.ndarray | None = None
    ) -> np.ndarray:
        """Rows as the model takes them: normalised, and followed by the state if it reads that."""
        rows = np.asarray(obs) if self.normaliser is None else self.normaliser(obs)
        if present is not None:  # an absent agent's zeros, standardised, could be far out of range
            rows = rows * present
        if state is None or not self.reads_state:
            return rows
        return np.hstack(
            [rows, state if self.state_normaliser is None else self.state_normaliser(state)]
        )

    def get_weights(self) -> dict[str, np.ndarray]:
        """The model's weights, and the normaliser's statistics if there is one."""
        return {**super().get_weights(), **self._statistics()}

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        statistics = self._statistics()
        for name, values in statistics.items():
            if name not in weights or np.shape(weights[name]) != values.shape:
                raise InputError(f"The weights lack {name}, shaped {list(values.shape)}.")
        super().set_weights({k: v for k, v in weights.items() if k not in statistics})
        for prefix, normaliser in self._normalisers().items():
            own = [name for name in statistics if name.startswith(prefix)]
            normaliser.load_state_dict(
                {k.removeprefix(prefix): np.array(weights[k], np.float64) for k in own}
            )

    def acting_weights(self) -> dict[str, np.ndarray]:
        """What a worker needs: the weights, bar those of the sublayers ``model.learning_only``."""
        skipped = self._learning_only()
        return {k: v for k, v in self.get_weights().items() if not k.startswith(skipped)}

    def set_acting_weights(self, weights: Mapping[str, Any]) -> None:
        self.set_weights({**self.get_weights(), **weights} if self._learning_only() else weights)

    def save(self, save_path: str | os.PathLike[str], model: paddle.nn.Layer | None = None) -> None:
        """Writes the weights in PARL's format, with the normaliser's statistics if there is one."""
        if model is None and self.normaliser is not None:
            paddle.save(self.get_weights(), os.fspath(save_path))
        else:
            super().save(save_path, model)

    def restore(
        self, save_path: str | os.PathLike[str], model: paddle.nn.Layer | None = None
    ) -> None:
        """Loads what ``save`` wrote, and runs no code from the file."""
        if model is None:
            self.set_weights(read_pdparams(save_path))
        else:
            super().restore(save_path, model)

    def _learning_only(self) -> tuple[str, ...]:
        return tuple(f"{name}." for name in getattr(self.alg.model, "learning_only", ()))

    def _statistics(self) -> dict[str, np.ndarray]:
        return {
            prefix + name: values.copy()
            for prefix, normaliser in self._normalisers().items()
            for name, values in normaliser.state_dict().items()
            if isinstance(values, np.ndarray)
        }

    def _normalisers(self) -> dict[str, Normaliser]:
        """By the prefix of their arrays among the weights."""
        both = {"obs_normaliser.": self.normaliser, "state_normaliser.": self.state_normaliser}
        return {prefix: each for prefix, each in both.items() if each is not None}
