"""Acting and learning from NumPy, for A2C and PPO."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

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

Rows = dict[str, np.ndarray]
_BYTES = np.dtype(np.uint8)


class A2CLosses(NamedTuple):
    total_loss: float
    policy_loss: float
    value_loss: float
    entropy: float


class A2CAgent(Agent):
    """Drives an A2C. Observations are batches; frames stay uint8 until the network.

    Actions are integers ([B], or [B, groups] for MultiDiscrete) or unclipped floats [B, size].
    ``entropy_bonus`` is positive. Both schedules count the rows given to ``sample``. For a model
    that needs its frames in shape, flat rows are reshaped to ``frame_shape``. With a team's
    model, rows are joint, and values [B, agents]. With memory, it acts through ``act`` alone.
    """

    _declared_state = "rng"
    _losses: ClassVar[Any] = A2CLosses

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
        self.learning_rate = as_schedule(learning_rate)
        self.entropy_bonus = as_schedule(entropy_bonus)
        if self.entropy_bonus(0) < 0:
            raise InputError(
                "entropy_bonus is a bonus, so it is positive: PARL's -0.01 is 0.01 here."
            )
        self.frame_shape = frame_shape
        self.rng = np.random.default_rng(seed)
        self.trunks = [layer for layer in self._layers if isinstance(layer, ConvNet)]
        self._is_team = hasattr(algorithm.model, "action_head")
        # A tensor takes as long to make as a small network to run, so plain rows stay an array.
        self._takes_arrays = type(self).obs_tensor is A2CAgent.obs_tensor
        self._memory_size = getattr(algorithm.model, "memory_size", 0)

    def sample(
        self, obs: np.ndarray, mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions drawn from the policy, and the values [B]."""
        notes = self.explore(Observation(obs, None, mask))[1]
        return notes["actions"], notes["values"]

    def predict(self, obs: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """The most likely actions."""
        return self._look(self._best, Observation(obs, None, mask))["actions"]

    def value(self, obs: np.ndarray, **team: np.ndarray) -> np.ndarray:
        """A team's model may also need ``alive``, the env's ``state``, and its ``memory``."""
        seen = Observation(obs, team.get("alive"), state=team.get("state"))
        return self._look(self._value, seen, team.get("memory"))["values"]

    def learn(
        self,
        obs: np.ndarray,
        actions: np.ndarray,
        advantages: np.ndarray,
        target_values: np.ndarray,
        **optional: np.ndarray,
    ) -> A2CLosses:
        """Learns from a rollout, which then feeds the normaliser.

        ``mask``, the env's ``state`` and the algorithm's other arguments are optional. With
        ``memory`` [sequences, size], the rows are one whole sequence after another.
        """
        rows = {"obs": obs, "actions": actions, "advantages": advantages}
        rows |= {"target_values": target_values, **optional}
        losses = self._learn({name: np.asarray(x) for name, x in rows.items()})
        self._observe(obs, self._present(optional.get("alive")), optional.get("state"))
        return losses

    def initial_state(self, copies: int) -> np.ndarray | None:
        return np.zeros((copies, self._memory_size), np.float32) if self._memory_size else None

    def act(
        self, obs: Observation, state: np.ndarray | None, *, explore: bool
    ) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray | None]:
        if state is None:
            return super().act(obs, state, explore=explore)
        notes = self._look(self._drawn if explore else self._best, obs, state)
        rows, after = notes.pop("rows"), notes["next_memory"].copy()  # the caller clears its own
        if obs.alive is not None:  # an agent that comes later starts afresh
            after.reshape(len(after), 2, obs.alive.shape[1], -1)[...] *= obs.alive[:, None, :, None]
        if explore:
            self._count_steps(len(rows))
        return rows, notes | {"memory": state.copy()} if explore else {}, after

    def explore(self, obs: Observation) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        notes = self._look(self._drawn, obs, record=True)
        self._count_steps(len(obs.values))
        return notes.pop("rows"), notes

    def exploit(self, obs: Observation) -> np.ndarray:
        return self._look(self._best, obs)["rows"]

    def greedy(self, obs: paddle.Tensor) -> paddle.Tensor:
        model = self.alg.model
        output = model.policy(
            obs if self.frame_shape is None else obs.reshape([-1, *self.frame_shape])
        )
        shape = getattr(model, "action_head", None) or getattr(model, "action_shape", None)
        return output if shape is None else output[:, : shape.size]

    def greedy_step(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """``greedy`` for a MAPPOModel with memory, and the state with the actors' part moved on."""
        actors, critics = state.split(2, axis=1)
        scores, actors = self.alg.model.actor.unroll(obs, memory=actors)
        return scores, paddle.concat([actors, critics], axis=1)

    @property
    def state_slices(self) -> list[slice]:
        """The columns of the state that each agent's actor uses."""
        width = self.alg.model.actor.gru.width
        return [slice(i * width, (i + 1) * width) for i in range(len(self.alg.model.team))]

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

    def _centre_on(self, mean_frame: np.ndarray) -> None:
        for trunk in self.trunks:
            trunk.centre_on(mean_frame)
        self._forget_forward_passes()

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

    def _present(self, alive: np.ndarray | None) -> np.ndarray | None:
        """[B, obs_size]: false for absent agents."""
        if alive is None or alive.all():
            return None
        if self._is_team:
            return alive.repeat(self.alg.model.team.obs_sizes, axis=1)
        size = 0 if self.normaliser is None else self.normaliser.mean.size
        return alive.reshape(-1, 1).repeat(size, axis=1) if size else None

    def _seen(self, obs: np.ndarray, alive: np.ndarray | None, state: np.ndarray | None) -> Any:
        if not self._is_team:
            if self._takes_arrays and self.frame_shape is None and np.asarray(obs).dtype != _BYTES:
                return self._inputs(obs)
            return self.obs_tensor(obs)
        if state is None and self.reads_state:  # only the critics read it
            state = np.zeros((len(obs), self.alg.model.team.state_size), np.float32)
        return self._inputs(obs, self._present(alive), state)

    def _look(
        self, method: Any, obs: Observation, memory: Any = None, *rest: Any, record: bool = False
    ) -> dict[str, np.ndarray]:
        """``method(obs, mask, memory, keep, *rest)``, as when acting."""
        if memory is None and self.initial_state(0) is not None:
            raise InputError("This agent has memory: call act(obs, state, explore=...).")
        kept = []
        for trunk in () if record else self.trunks:
            kept += [(trunk.recording, trunk.recording.filled)] if trunk.recording else []
        mask = None if obs.mask is None else np.asarray(obs.mask)
        seen = self._seen(obs.values, obs.alive, obs.state)
        with self.acting():
            notes = self.call(method, seen, mask, memory, None, *rest)
        for recording, filled in kept:  # evaluating and bootstrapping are no part of a rollout
            recording.filled = filled
        return notes

    def _value(self, *given: Any) -> dict[str, Any]:
        return {"values": self.alg.unroll(*given)[1]}

    def _best(self, *given: Any) -> dict[str, Any]:
        policy, _, memory = self.alg.unroll(*given)
        actions = policy.mode()
        return {"rows": _rows(policy, actions), "actions": actions, "next_memory": memory}

    def _drawn(self, *given: Any) -> dict[str, Any]:
        policy, values, memory = self.alg.unroll(*given)
        actions = policy.sample(self.rng)
        notes = {"rows": _rows(policy, actions), "values": values, **self._notes(policy, actions)}
        return notes if memory is None else notes | {"next_memory": memory}

    def _notes(self, policy: Distribution, actions: Any) -> dict[str, Any]:
        """What ``learn`` will need to know of this moment, by its arguments' names."""
        return {"actions": actions}

    def _learn(self, rows: Rows) -> A2CLosses:
        return self._update(
            _of_sequences(rows, np.arange(len(rows["memory"]))) if "memory" in rows else rows
        )

    def _update(self, rows: Rows) -> A2CLosses:
        given = {name: x for name, x in rows.items() if name not in ("obs", "state")}
        began = self._rollout_start()
        losses = self.call(
            self.alg.learn,
            self._seen(rows["obs"], rows.get("alive"), rows.get("state")),
            learning_rate=float(self.learning_rate(began)),
            entropy_coeff=-float(self.entropy_bonus(began)),
            **given,
        )
        return self._losses._make([loss.item() for loss in losses])


class PPOAgent(A2CAgent):
    """Drives a PPO: ``learn`` makes ``epochs`` passes over a rollout, in shuffled ``minibatches``.

    Without the ``log_probs`` that ``explore`` notes, it takes the present policy for the one that
    acted. Other options are A2CAgent's.
    """

    _declared_state = ""

    def __init__(
        self, algorithm: A2C, *, epochs: int = 4, minibatches: int = 4, **options: Any
    ) -> None:
        super().__init__(algorithm, **options)
        self.epochs, self.minibatches = epochs, minibatches

    def _reuse_forward_passes(self, rows: int) -> None:
        """Does nothing: no minibatch is the rollout as it was sampled."""

    def _notes(self, policy: Distribution, actions: Any) -> dict[str, Any]:
        return {"actions": actions, "log_probs": policy.log_prob(device.tensor(actions))}

    def _noted(self, *given: Any) -> dict[str, Any]:
        return self._notes(self.alg.unroll(*given[:-1])[0], given[-1])

    def _learn(self, rows: Rows) -> A2CLosses:
        if "log_probs" not in rows:
            seen = Observation(
                rows["obs"], rows.get("alive"), rows.get("mask"), state=rows.get("state")
            )
            rows = rows | self._look(self._noted, seen, None, rows["actions"])
        losses, count = [], len(rows.get("memory", rows["obs"]))
        parts = np.array_split(np.arange(count), min(self.minibatches, count))
        for _ in range(self.epochs):
            order = self.rng.permutation(count)
            losses += [self._update(_of_sequences(rows, order[part])) for part in parts]
        self.updates_made = len(losses)
        return A2CLosses(*np.mean(losses, axis=0).tolist())


def _of_sequences(rows: Rows, chosen: np.ndarray) -> Rows:
    """Their rows, one step's after another's. Without memory, each row is a sequence."""
    if "memory" not in rows:
        return {name: x.take(chosen, 0) for name, x in rows.items()}
    length = len(rows["obs"]) // len(rows["memory"])
    steps = (chosen * length + np.arange(length)[:, None]).ravel()
    return {name: x.take(chosen if name == "memory" else steps, axis=0) for name, x in rows.items()}


def _rows(policy: Distribution, actions: Any) -> Tensor:
    """Actions as a batch of envs takes them."""
    return policy.rows(device.tensor(actions)).clip(-1, 1)
