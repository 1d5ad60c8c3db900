"""The agents of A2C, PPO and IMPALA."""

from typing import Any

import numpy as np
from paddle import Tensor

from oarlock.agents.batching import Passes, mean_metrics
from oarlock.agents.exploration import PolicySampling
from oarlock.agents.exploring import ExploringAgent
from oarlock.agents.normalisers import Normaliser
from oarlock.algorithms import Losses, OnPolicyAlgorithm
from oarlock.backend import device
from oarlock.compiler import compile
from oarlock.envs import ActionShape, Observation
from oarlock.errors import InputError
from oarlock.models.protocols import ParlModel
from oarlock.sampling.planned import PlannedActing
from oarlock.schedules import Schedule, as_schedule
from oarlock.state import Names


class A2CAgent(ExploringAgent):
    """Drives an ``OnPolicyAlgorithm``, and explores by sampling its policy.

    ``sample`` and ``predict`` take batches, and give actions as PARL does: integers ([B], or
    [B, groups] for MultiDiscrete) or unclipped floats [B, size]. ``entropy_bonus`` is positive. For
    a model that needs its frames in shape, flat rows are reshaped to ``frame_shape``. With a team's
    model, rows are joint, and values [B, agents]. With memory, it acts through ``act`` alone.
    ``log_probs`` records each action's log-probability even if the algorithm does not ask for it.
    The trainer calls ``explore`` and ``exploit``, so override those to change how it acts.
    """

    setting_fields: Names = ("learning_rate", "entropy_bonus")

    def __init__(
        self,
        algorithm: OnPolicyAlgorithm,
        *,
        learning_rate: float | Schedule = 1e-3,
        entropy_bonus: float | Schedule = 0.01,
        normaliser: Normaliser | None = None,
        frame_shape: tuple[int, ...] | None = None,
        log_probs: bool = False,
        seed: int | np.random.SeedSequence | None = None,
    ) -> None:
        rng = np.random.default_rng(seed)
        exploration = PolicySampling(algorithm, rng, log_probs or algorithm.needs_log_probs)
        super().__init__(algorithm, exploration, normaliser=normaliser, seed=rng)
        self.learning_rate = as_schedule(learning_rate)
        self.entropy_bonus = as_schedule(entropy_bonus)
        if self.entropy_bonus(0) < 0:
            raise InputError(
                "entropy_bonus is a bonus, so it is positive: PARL's -0.01 is 0.01 here."
            )
        self.frame_shape = frame_shape

    def sample(
        self, obs: np.ndarray, mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions drawn from the policy, and the values [B]."""
        notes = self.explore(_observation(obs, mask))[1]
        return notes["actions"], notes["values"]

    def predict(self, obs: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """The most likely actions."""
        if self.initial_state(0) is not None:
            raise InputError("This agent has memory: call act(obs, state, explore=...).")
        given = _observation(obs, mask)
        with self.acting(), self.trunks.not_recording():
            return self.call(self.alg.predict, self.acting_inputs(given, False), given.mask)

    def value(self, obs: np.ndarray, **optional: np.ndarray) -> np.ndarray:
        """[B]; for a team's model, [B, agents]."""
        values = super().value(obs, **optional)
        return values.reshape(-1) if self._networks.action_head is None else values

    def learn(  # type: ignore[override]
        self,
        obs: np.ndarray,
        actions: np.ndarray,
        advantages: np.ndarray | None = None,
        target_values: np.ndarray | None = None,
        **optional: np.ndarray,
    ) -> Losses:
        """One update on a rollout, which then feeds the normaliser.

        ``mask``, the env's global ``state`` and the algorithm's other arguments are optional.
        """
        fields = {"actions": actions, "advantages": advantages, "target_values": target_values}
        arrays = {name: np.asarray(x) for name, x in (fields | optional).items() if x is not None}
        return super().learn(obs, **arrays)

    def planned_acting(self, seen: Observation) -> PlannedActing | None:
        from oarlock.agents.planned import ActingPlan  # which imports this module

        return ActingPlan.of(self, seen)

    def scheduled(self) -> dict[str, float]:
        """What the algorithm's ``learn`` is told of the schedules."""
        began = self._rollout_start()
        rate, bonus = float(self.learning_rate(began)), float(self.entropy_bonus(began))
        return {"learning_rate": rate, "entropy_coeff": -bonus}

    def update(self, *inputs: Any, **fields: Any) -> Any:
        result = super().update(*inputs, **self.scheduled(), **fields)
        if type(result) is not tuple:
            return result
        names = self.alg.loss_names  # a subclass's own `learn` gave them as PARL's does
        return Losses(dict(zip(names, [loss.item() for loss in result], strict=True)), names)

    def scores(
        self, inputs: np.ndarray, hidden_state: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        if hidden_state is None:
            scores = self.run(self.greedy, inputs)
        else:
            scores, hidden_state = self.run(self.alg.predict_step, inputs, hidden_state)
        return np.where(self.head.discrete, scores, scores.clip(-1, 1)), hidden_state

    def usual_action(self, size: int) -> ActionShape:
        return ActionShape.discrete(size)

    @compile(any_model=False)
    def greedy(self, obs: Tensor) -> Tensor:
        return self.alg.scores(self._in_shape(obs))

    def acting_inputs(self, obs: Observation, explore: bool) -> np.ndarray:
        return self.critic_inputs(obs)  # the critics run too

    def inputs(
        self, obs: np.ndarray, alive: np.ndarray | None = None, state: np.ndarray | None = None
    ) -> Any:
        """A model that ``takes_uint8`` gets its frames as a tensor of bytes."""
        rows, model = super().inputs(obs, alive, state), self._networks
        if rows.dtype == np.uint8 and isinstance(model, ParlModel) and model.takes_uint8:
            return device.frames(rows)
        return rows


class PPOAgent(A2CAgent):
    """For a loop of your own: ``learn`` makes ``epochs`` passes over a rollout, in ``minibatches``.

    If it is given no ``log_probs``, it takes the present policy for the one that acted. The other
    options are ``A2CAgent``'s.
    """

    setting_fields: Names = ("passes",)

    def __init__(
        self, algorithm: OnPolicyAlgorithm, *, epochs: int = 4, minibatches: int = 4, **options: Any
    ) -> None:
        super().__init__(algorithm, log_probs=True, **options)
        self.passes = Passes(epochs, minibatches, self.rng)

    def learn(  # type: ignore[override]
        self,
        obs: np.ndarray,
        actions: np.ndarray,
        advantages: np.ndarray,
        target_values: np.ndarray,
        **optional: np.ndarray,
    ) -> Losses:
        rows = {"obs": obs, "actions": actions, "advantages": advantages}
        rows |= {"target_values": target_values, **optional}
        rows = {name: np.asarray(x) for name, x in rows.items() if x is not None}
        if "log_probs" not in rows:
            inputs = self.inputs(obs, rows.get("alive"), rows.get("state"))
            with self.acting():
                given = (inputs, rows["actions"], rows.get("mask"))
                rows["log_probs"] = self.call(self._log_probs, *given)
        learn = super().learn
        with self.learning_from(rows):
            results = [learn(**minibatch) for minibatch in self.passes(rows)]
        self.updates_made = len(results)
        return Losses(mean_metrics([each.metrics for each in results]), results[0].names)

    @compile(any_model=False)
    def _log_probs(self, obs: Tensor, actions: Tensor, mask: Tensor | None) -> Tensor:
        return self.alg.policy_and_values(obs, mask)[0].log_prob(actions)


class IMPALAAgent(A2CAgent):
    """Drives an ``IMPALA``. ``learn`` takes its fields by the names of ``IMPALA.learn``."""


def _observation(obs: np.ndarray, mask: np.ndarray | None) -> Observation:
    return Observation(np.asarray(obs), None, None if mask is None else np.asarray(mask))
