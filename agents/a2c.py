"""Acting and learning from NumPy, for A2C and PPO."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from oarlock.agents.base import Agent
from oarlock.agents.normaliser import Normaliser
from oarlock.algorithms import A2C
from oarlock.backend import device
from oarlock.envs import Observation
from oarlock.errors import InputError
from oarlock.kernels.conv import Recording
from oarlock.models import ConvNet
from oarlock.models.distributions import Distribution
from oarlock.schedules import Schedule, as_schedule


class A2CLosses(NamedTuple):
    total_loss: float
    policy_loss: float
    value_loss: float
    entropy: float


class A2CAgent(Agent):
    """Drives an A2C. Observations are batches; frames stay uint8 until the network.

    Actions are integers ([B], or [B, groups] for MultiDiscrete) or unclipped floats [B, size].
    ``entropy_bonus`` is positive. Both schedules count the rows given to ``sample``. For a model
    that needs its frames in shape, flat rows are reshaped to ``frame_shape``.
    """

    not_saved = ("learning_rate", "entropy_bonus", "trunks")

    def __init__(
        self,
        algorithm: A2C,
        *,
        learning_rate: float | Schedule = 1e-3,
        entropy_bonus: float | Schedule = 0.01,
        normaliser: Normaliser | None = None,
        frame_shape: tuple[int, ...] | None = None,
        seed: int | np.random.SeedSequence | None = None,
    ) -> None:
        super().__init__(algorithm, normaliser)
        self.learning_rate, self.entropy_bonus = (
            as_schedule(learning_rate),
            as_schedule(entropy_bonus),
        )
        if self.entropy_bonus(0) < 0:
            raise InputError(
                "entropy_bonus is a bonus, so it is positive: PARL's -0.01 is 0.01 here."
            )
        self.frame_shape = frame_shape
        self.rng = np.random.default_rng(seed)
        self.trunks = [layer for layer in self._layers if isinstance(layer, ConvNet)]

    def sample(
        self, obs: np.ndarray, mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions drawn from the policy, and the values [B]."""
        notes = self.explore(Observation(obs, None, mask))[1]
        return notes["actions"], notes["values"]

    def predict(self, obs: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """The most likely actions."""
        return self._look(self._best, obs, mask)["actions"]

    def value(self, obs: np.ndarray) -> np.ndarray:
        return self._look(self._best, obs, None)["values"]

    def learn(
        self,
        obs: np.ndarray,
        actions: np.ndarray,
        advantages: np.ndarray,
        target_values: np.ndarray,
        **optional: np.ndarray,
    ) -> A2CLosses:
        """Learns from a rollout, which then feeds the normaliser. ``mask`` is optional."""
        rows = {"actions": actions, "advantages": advantages, "target_values": target_values}
        losses = self._learn(obs, rows | optional)
        if self.normaliser is not None:
            self.normaliser.update(obs)
        return losses

    def explore(self, obs: Observation) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        notes = self._look(self._drawn, obs.values, obs.mask, record=True)
        self.steps += len(obs.values)
        return notes.pop("rows"), notes

    def exploit(self, obs: Observation) -> np.ndarray:
        return self._look(self._best, obs.values, obs.mask)["rows"]

    def greedy(self, obs: paddle.Tensor) -> paddle.Tensor:
        shaped = obs if self.frame_shape is None else obs.reshape([-1, *self.frame_shape])
        output, shape = self.alg.model.policy(shaped), getattr(self.alg.model, "action_shape", None)
        return output if shape is None or not shape.continuous else output[:, : shape.size]

    def obs_tensor(self, obs: np.ndarray) -> paddle.Tensor:
        obs = np.asarray(obs)
        if self.frame_shape is not None:
            obs = obs.reshape(len(obs), *self.frame_shape)
        if obs.dtype != np.uint8 or self.normaliser is not None:
            return super().obs_tensor(obs)
        frames = device.frames(obs)
        return frames if getattr(self.alg.model, "takes_uint8", False) else frames.astype("float32")

    def _reuse_forward_passes(self, rows: int) -> None:
        """Lets ``learn`` skip the ConvNet's forward pass on the ``rows`` frames just sampled.

        For a loop in which nothing but this agent's own methods changes the weights.
        """
        for trunk in self.trunks:
            trunk.recording = Recording(trunk.geometry, rows)

    def _forget_forward_passes(self) -> None:
        for trunk in self.trunks:
            if trunk.recording is not None:
                trunk.recording.filled = 0

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        self._forget_forward_passes()
        super().set_weights(weights)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._forget_forward_passes()
        super().load_state_dict(state)

    def _look(
        self,
        method: Any,
        obs: np.ndarray,
        mask: np.ndarray | None,
        *rest: Any,
        record: bool = False,
    ) -> dict[str, np.ndarray]:
        kept = [
            (t.recording, t.recording.filled) for t in self.trunks if t.recording and not record
        ]
        with self.acting():
            notes = self.call(
                method, self.obs_tensor(obs), mask if mask is None else np.asarray(mask), *rest
            )
        for recording, filled in kept:  # evaluating and bootstrapping are no part of a rollout
            recording.filled = filled
        return notes

    def _best(self, obs: Tensor, mask: Tensor | None) -> dict[str, Any]:
        policy, values = self.alg.distribution_and_value(obs, mask)
        actions = policy.mode()
        return {"rows": _rows(policy, actions), "values": values, "actions": actions}

    def _drawn(self, obs: Tensor, mask: Tensor | None) -> dict[str, Any]:
        policy, values = self.alg.distribution_and_value(obs, mask)
        actions = policy.sample(self.rng)
        return {"rows": _rows(policy, actions), "values": values, **self._notes(policy, actions)}

    def _notes(self, policy: Distribution, actions: Any) -> dict[str, Any]:
        """What ``learn`` will need to know of this moment, by its arguments' names."""
        return {"actions": actions}

    def _learn(self, obs: np.ndarray, rows: dict[str, np.ndarray]) -> A2CLosses:
        losses = self.call(
            self.alg.learn,
            self.obs_tensor(obs),
            learning_rate=self.learning_rate(self.steps),
            entropy_coeff=-self.entropy_bonus(self.steps),
            **{name: np.asarray(values) for name, values in rows.items()},
        )
        return A2CLosses(*(loss.item() for loss in losses))


class PPOAgent(A2CAgent):
    """Drives a PPO: ``learn`` makes ``epochs`` passes over a rollout, in shuffled ``minibatches``.

    Without the ``log_probs`` that ``explore`` notes, it takes the present policy for the one that
    acted. Other options are A2CAgent's.
    """

    def __init__(
        self, algorithm: A2C, *, epochs: int = 4, minibatches: int = 4, **options: Any
    ) -> None:
        super().__init__(algorithm, **options)
        self.epochs, self.minibatches = epochs, minibatches

    def _reuse_forward_passes(self, rows: int) -> None:
        """Does nothing: no minibatch is the rollout as it was sampled."""

    def _notes(self, policy: Distribution, actions: Any) -> dict[str, Any]:
        return {"actions": actions, "log_probs": policy.log_prob(device.tensor(actions))}

    def _noted(self, obs: Tensor, mask: Tensor | None, actions: Tensor) -> dict[str, Any]:
        return self._notes(self.alg.distribution_and_value(obs, mask)[0], actions)

    def _learn(self, obs: np.ndarray, rows: dict[str, np.ndarray]) -> A2CLosses:
        if "log_probs" not in rows:
            rows = rows | self._look(
                self._noted, obs, rows.get("mask"), np.asarray(rows["actions"])
            )
        losses, count = [], min(self.minibatches, len(obs))
        for _ in range(self.epochs):
            for part in np.array_split(self.rng.permutation(len(obs)), count):
                losses.append(super()._learn(obs[part], {k: v[part] for k, v in rows.items()}))
        return A2CLosses(*np.mean(losses, axis=0).tolist())


def _rows(policy: Distribution, actions: Any) -> Tensor:
    """Actions as a batch of envs takes them."""
    return policy.rows(device.tensor(actions)).clip(-1, 1)
