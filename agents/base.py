"""The base of every Agent."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import paddle

from oarlock.agents.normalisers import Normaliser
from oarlock.algorithms import Algorithm
from oarlock.backend import device
from oarlock.backend.private import has_grad, set_has_grad
from oarlock.bridge import bases
from oarlock.bridge.pdparams import read_pdparams
from oarlock.compiler import method as compiler
from oarlock.envs import Observation
from oarlock.envs.team import FORBIDDEN
from oarlock.errors import InputError
from oarlock.models.protocols import Networks, adapted, compiles
from oarlock.sampling.player import Notes
from oarlock.state import Names, Stateful


class _Acting:
    """The context of ``Agent.acting``. It is entered at every step, so it is kept cheap."""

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

    saved_fields: Names = ("alg", "steps", "normaliser", "state_normaliser")
    setting_fields: Names = ("training",)
    not_saved: Names = (
        *("updates_made", "fresh_steps", "_has_learned", "_is_in_rollout"),
        *("_networks", "_layers", "_model_compiles", "memory_owners"),
    )
    #: The notes of ``explore`` that a replay keeps, and gives to ``learn``.
    replayed_notes: Sequence[str] = ()
    #: With memory: the columns of the hidden state that each agent's export takes. None is all.
    state_slices: Sequence[slice] | None = None

    def __init__(self, algorithm: Algorithm, normaliser: Normaliser | None = None) -> None:
        super().__init__(algorithm)
        self.steps = self.fresh_steps = 0
        self.updates_made = 1  # the gradient steps that the last `learn` took
        self._has_learned = self._is_in_rollout = False
        self._networks: Networks = adapted(algorithm.model)
        #: The agent of the team to which each column of the hidden state belongs.
        self.memory_owners = self._networks.memory_owners()
        self._layers = algorithm.model.sublayers(include_self=True)
        self._model_compiles = compiles(algorithm.model)
        self.normaliser, self.state_normaliser = normaliser, None
        if normaliser is not None and self.reads_state and self._networks.team is not None:
            self.state_normaliser = Normaliser(
                self._networks.team.state_size, None, normaliser.epsilon
            )

    @property
    def reads_state(self) -> bool:
        """Whether learning needs the env's global state."""
        return self._networks.reads_state

    @property
    def mixes(self) -> bool:
        """Whether the team learns one value from one reward. A plain ``parl.Algorithm`` cannot."""
        return isinstance(self.alg, Algorithm) and self.alg.mixes

    def call(self, method: Callable[..., Any], *args: Any, **named: Any) -> Any:
        """Calls a method of the algorithm with arrays for its tensors, and gives arrays back.

        The tensors are float32. It is compiled if marked, or if the key ``compile`` covers it.
        """
        return compiler.call(method, args, named, self._model_compiles)

    def programs(self, method: Callable[..., Any], *args: Any, **named: Any) -> list[Any]:
        """The compiled forms that such a ``call`` has had so far, for a plan to repeat."""
        return compiler.programs(method, args, named, self._model_compiles)

    def initial_state(self, copies: int) -> np.ndarray | None:
        """The hidden state [copies, size] at an episode's start; None with no memory."""
        return None

    def act(
        self, obs: Observation, state: np.ndarray | None, *, explore: bool
    ) -> tuple[np.ndarray, Notes, np.ndarray | None]:
        """Action rows, notes, and the next hidden state, which the caller keeps and resets.

        An agent with memory overrides this; any other, ``sample`` or ``explore``.
        """
        return (*self.explore(obs), state) if explore else (self.exploit(obs), {}, state)

    def explore(self, obs: Observation) -> tuple[np.ndarray, Notes]:
        """Action rows for a batch of envs, and any notes that the learner should get with them."""
        return self.sample(obs.values, obs.mask), {}

    def exploit(self, obs: Observation) -> np.ndarray:
        """The best action rows. Must draw no random number, or evaluating would change the run."""
        return self.predict(obs.values, obs.mask)

    def sample(self, obs: np.ndarray, mask: np.ndarray | None = None) -> Any:
        """Exploring actions for a batch."""
        raise NotImplementedError(f"{type(self).__name__} lacks sample().")

    def predict(self, obs: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """The best actions for a batch. A forbidden choice gets a score too low to be taken."""
        with self.acting():
            rows = self.call(self.greedy, self.obs_tensor(obs))
        return rows if mask is None else np.where(mask, rows, np.float32(FORBIDDEN))

    def learn(self, *fields: Any, **named: Any) -> Any:
        """One update on the rows that a learner gives. It returns numbers to log, by name."""
        raise NotImplementedError(f"{type(self).__name__} lacks learn().")

    def value(self, obs: np.ndarray, **optional: np.ndarray) -> np.ndarray:
        """The values from which a ``RolloutLearner``'s targets go on."""
        raise NotImplementedError(f"{type(self).__name__} lacks value().")

    def greedy(self, obs: paddle.Tensor) -> paddle.Tensor:
        """The best action rows, in Paddle operators alone: this is what gets exported."""
        return self.alg.predict(obs)

    def greedy_step(
        self, obs: paddle.Tensor, state: paddle.Tensor
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        """``greedy`` for an agent with memory, and its next hidden state."""
        raise InputError(
            f"To be exported, {type(self).__name__} needs greedy_step(obs, state), which gives the "
            "best action rows and the next state in Paddle operators alone."
        )

    def end_episodes(self, ended: np.ndarray | None = None) -> None:
        """Hears which env copies, [copies] bool, start a new episode; None means all."""

    def obs_tensor(self, obs: np.ndarray) -> paddle.Tensor:
        """Observations as the model takes them: normalised, float32, on the device."""
        return device.tensor(obs if self.normaliser is None else self.normaliser(obs))

    def acting(self) -> AbstractContextManager[None]:
        """No autograd, no dropout, and BatchNorm on its running statistics."""
        return _Acting(self._layers)

    def inputs(
        self, obs: np.ndarray, alive: np.ndarray | None = None, state: np.ndarray | None = None
    ) -> np.ndarray:
        """Rows as the model takes them: normalised, and followed by any state that it reads."""
        rows = np.asarray(obs) if self.normaliser is None else self.normaliser(obs)
        if (present := self._present_columns(alive)) is not None:
            rows = rows * present  # an absent agent's zeros, standardised, could be out of range
        if state is None or not self.reads_state:
            return rows
        return np.hstack(
            [rows, state if self.state_normaliser is None else self.state_normaliser(state)]
        )

    def observe(
        self, obs: np.ndarray, alive: np.ndarray | None = None, state: np.ndarray | None = None
    ) -> None:
        """Adds these rows to the normalisers' statistics."""
        if self.normaliser is not None:
            self.normaliser.update(obs, self._present_columns(alive))
        if state is not None and self.state_normaliser is not None:
            self.state_normaliser.update(state)

    @contextmanager
    def learning_from(self, rollout: Mapping[str, np.ndarray]) -> Iterator[None]:
        """A rollout is learned with the statistics that it was played with, and then observed.

        The first was played with none, so it is observed first.
        """
        was_in_rollout, self._is_in_rollout = self._is_in_rollout, True
        seen = rollout["obs"], rollout.get("alive"), rollout.get("state")
        is_first = self.normaliser is not None and not self.normaliser.count.any()
        if is_first:
            self.observe(*seen)
        try:
            yield
        finally:
            self._is_in_rollout = was_in_rollout
        if not (was_in_rollout or is_first):
            self.observe(*seen)

    def _present_columns(self, alive: np.ndarray | None) -> np.ndarray | None:
        """[B, obs_size]: false for absent agents. None if there are none."""
        if alive is None or (self.normaliser is None and self._networks.team is None):
            return None
        alive = np.asarray(alive, bool).reshape(len(alive), -1)
        return None if alive.all() else alive.repeat(self._obs_sizes(), axis=1)

    def _obs_sizes(self) -> Sequence[int]:
        if self._networks.team is not None:
            return self._networks.team.obs_sizes
        return [] if self.normaliser is None else [self.normaliser.mean.size]

    def _count_steps(self, rows: int) -> None:
        self.steps += rows
        self.fresh_steps = rows if self._has_learned else self.fresh_steps + rows
        self._has_learned = False

    def _rollout_start(self) -> int:
        """The step at which learning reads its schedules."""
        self._has_learned = True
        return max(self.steps - self.fresh_steps, 0)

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
        return tuple(f"{name}." for name in self._networks.learning_only)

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
