"""The Agent behind every built-in algorithm: one way to act, and one to update."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from paddle import Tensor

from oarlock.agents.base import Agent
from oarlock.agents.exploration import Choice, Exploration
from oarlock.agents.frames import Trunks
from oarlock.agents.noise import Holding
from oarlock.agents.normalisers import Normaliser
from oarlock.algorithms import Algorithm, Losses
from oarlock.compiler.shortcut import Shortcut
from oarlock.envs import ActionShape, Observation, Team
from oarlock.errors import InputError
from oarlock.models import ActionHead
from oarlock.sampling import mask_absent
from oarlock.sampling.player import Notes
from oarlock.schedules import Schedule, as_schedule
from oarlock.state import Names

#: Optimisers, each with the schedule of its learning rate.
Rates = Sequence[tuple[Any, float | Schedule]]


class ExploringAgent(Agent):
    """Acts by the algorithm's ``predict``, or in training by an ``exploration``.

    Observations and actions are joint rows. Actions are random for the first ``warmup_steps``.
    A random action, or the noise on one, lasts for up to ``hold_steps``. ``team`` is needed only
    for a model that does not know its own. Schedules count the rows on which it has explored.
    """

    saved_fields: Names = ("rng", "holding")
    setting_fields: Names = ("exploration", "warmup_steps", "frame_shape")
    not_saved: Names = ("team", "trunks", "_rates", "_head", "_notes", "_shortcut")

    def __init__(
        self,
        algorithm: Algorithm,
        exploration: Exploration,
        team: Team | None = None,
        *,
        warmup_steps: int = 0,
        hold_steps: int = 1,
        rates: Rates = (),
        normaliser: Normaliser | None = None,
        seed: int | np.random.SeedSequence | np.random.Generator | None = None,
    ) -> None:
        super().__init__(algorithm, normaliser)
        self.exploration, self.warmup_steps = exploration, warmup_steps
        self._rates = [(optimizer, as_schedule(rate)) for optimizer, rate in rates]
        self.rng = np.random.default_rng(seed)
        self.holding = Holding(hold_steps) if hold_steps > 1 else None
        self.team = team or self._networks.team
        self.trunks = Trunks(algorithm.model)
        #: If set, rows are reshaped to this for a model that was written for PARL.
        self.frame_shape: tuple[int, ...] | None = None
        self._head = self._networks.action_head
        if self._head is None and self.team is not None:
            self._head = ActionHead(self.team.actions)
        self._notes = Notes()  # what the exploration noted in the last `sample`
        self._shortcut = Shortcut()

    # Acting.

    def initial_state(self, copies: int) -> np.ndarray | None:
        size = len(self.memory_owners)
        return np.zeros((copies, size), np.float32) if size else None

    def act(self, obs: Observation, state: np.ndarray | None, *, explore: bool) -> Choice:
        if state is None:  # by way of `explore` and `exploit`, which a subclass may override
            return super().act(obs, state, explore=explore)
        return self._act(obs, state, explore)

    def explore(self, obs: Observation) -> tuple[np.ndarray, Notes]:
        return self._act(obs, None, True)[:2]

    def exploit(self, obs: Observation) -> np.ndarray:
        return self._act(obs, None, False)[0]

    def sample(self, obs: np.ndarray, mask: np.ndarray | None = None) -> Any:
        """Exploring actions for one row or a batch. ``mask`` is false where one is forbidden."""
        return self._act_on_rows(obs, mask, True)

    def predict(self, obs: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """The best actions for one row or a batch."""
        return self._act_on_rows(obs, mask, False)

    def end_episodes(self, ended: np.ndarray | None = None) -> None:
        self.exploration.end_episodes(ended)
        if self.holding is not None:
            self.holding.reset(ended)

    def held(self, fresh: np.ndarray) -> np.ndarray:
        """Random numbers [copies, size], with earlier ones in the rows that still hold theirs."""
        return fresh if self.holding is None else self.holding(self.rng, fresh)

    def _act(self, obs: Observation, hidden_state: np.ndarray | None, explore: bool) -> Choice:
        if hidden_state is None and len(self.memory_owners):
            raise InputError("This agent has memory: call act(obs, state, explore=...).")
        inputs, notes = self.acting_inputs(obs, explore), Notes()
        if not explore:
            with self.trunks.not_recording():
                scores, after = self.scores(inputs, hidden_state)
            rows = self.head.choose(scores, obs.mask)
        elif self.steps < self.warmup_steps and hidden_state is None:
            rows, after = self._at_random(inputs, obs.mask), None
        else:
            rows, notes, after = self.exploration(self, inputs, obs.mask, hidden_state)
        if explore:
            self._count_steps(len(rows))
        if hidden_state is None or after is None:
            return rows, notes, None
        if explore:  # copies, since the caller resets its own
            notes |= {"memory": hidden_state.copy(), "next_memory": after.copy()}
        if obs.alive is not None:  # an agent that joins later starts from zeros
            after = after * obs.alive[:, self.memory_owners]
        return rows, notes, after

    def _act_on_rows(self, obs: np.ndarray, mask: np.ndarray | None, explore: bool) -> np.ndarray:
        obs = np.asarray(obs)
        if obs.ndim == 1:
            return self._act_on_rows(obs[None], mask, explore)[0]
        mask = None if mask is None else np.atleast_2d(mask)
        rows, self._notes, _ = self._act(Observation(obs, self.alive_in(mask), mask), None, explore)
        return rows

    def _at_random(self, inputs: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        if self._head is None:
            self.scores(inputs, None)  # shows how wide an action is
        scores = self.rng.uniform(-1, 1, (len(inputs), self.head.size)).astype(np.float32)
        return self.head.choose(self.held(scores), mask)

    def scores(
        self, inputs: np.ndarray, hidden_state: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The algorithm's best output, before any mask, and the next hidden state."""
        if hidden_state is None:
            return self.run(self.alg.predict, inputs), None
        return self.run(self.alg.predict_step, inputs, hidden_state)

    def run(self, method: Callable[..., Any], *arrays: Any) -> Any:
        """``call``, as when ``acting``."""
        if (output := self._shortcut(method, arrays)) is not None:
            return output
        with self.acting():
            output = self.call(method, *arrays)
            self._shortcut.learn(method, arrays, self.programs)
        if self._head is None and isinstance(output, np.ndarray) and output.ndim == 2:
            self._head = self._networks.head_for(self.usual_action(output.shape[1]))
        return output

    @property
    def head(self) -> ActionHead:
        """Which columns of an action are continuous, and which are groups of choices."""
        if self._head is None:
            raise InputError("This model does not say what its actions are: give the agent a team.")
        return self._head

    @head.setter
    def head(self, head: ActionHead) -> None:
        self._head = head

    def usual_action(self, size: int) -> ActionShape:
        """What an output of this width means, for a model written for PARL and with no team."""
        return ActionShape(size)

    def greedy(self, obs: Tensor) -> Tensor:
        return self.alg.predict(self._in_shape(obs))

    def greedy_step(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.alg.predict_step(self._in_shape(obs), state)

    # From observations to the model's inputs.

    def acting_inputs(self, obs: Observation, explore: bool) -> np.ndarray:
        """``inputs``, for acting. An actor reads no global state."""
        return self.inputs(obs.values, obs.alive)

    def inputs(
        self, obs: np.ndarray, alive: np.ndarray | None = None, state: np.ndarray | None = None
    ) -> np.ndarray:
        return self._in_shape(super().inputs(obs, alive, state))

    def alive_in(self, mask: np.ndarray | None) -> np.ndarray | None:
        """[B, agents]: who is present. An absent agent's mask allows it nothing at all."""
        team = self.team
        if mask is None or team is None or mask.shape[1:] != (team.action_size,):
            return None
        return np.logical_or.reduceat(mask, [own.start for own in team.action_slices], axis=1)

    def _in_shape(self, rows: Any) -> Any:
        return rows if self.frame_shape is None else rows.reshape([-1, *self.frame_shape])

    def _obs_sizes(self) -> Sequence[int]:
        return super()._obs_sizes() if self.team is None else self.team.obs_sizes

    # Learning.

    def learn(self, obs: np.ndarray, **fields: Any) -> Any:
        """One update on rows of a rollout: a ``Batch``'s fields, and any global ``state``.

        ``present`` says whose observations the model sees, if that is not just the ``alive``.
        """
        alive, state = fields.get("alive"), fields.pop("state", None)
        inputs = self.inputs(obs, fields.pop("present", alive), state)
        result = self.update(inputs, **fields)
        if not self._is_in_rollout:  # otherwise the rows are observed once, at the rollout's end
            self.observe(obs, alive, state)
        return result

    def update(self, *inputs: Any, **fields: Any) -> Any:
        """Sets the learning rates, and calls the algorithm's ``learn`` on the model's inputs."""
        self.set_rates()
        result = self.call(self.alg.learn, *inputs, **fields)
        if not isinstance(result, Losses):
            return result
        metrics = {
            name: x.item() if name != "td_error" and type(x) is np.ndarray and x.size == 1 else x
            for name, x in result.metrics.items()
        }
        return Losses(metrics, result.names)

    def set_rates(self) -> None:
        began = self._rollout_start()
        for optimizer, rate in self._rates:
            optimizer.learning_rate = rate(began)

    def value(self, obs: np.ndarray, **optional: np.ndarray) -> np.ndarray:
        """The algorithm's ``state_values``. Rows may have alive, mask, state and memory."""
        given = Observation(obs, *(optional.get(name) for name in ("alive", "mask", "state")))
        mask = (given if self.team is None else mask_absent(self.team, given)).mask
        if "memory" not in optional and len(self.memory_owners):
            raise InputError("This agent has memory: give value() its hidden state as memory=.")
        with self.acting(), self.trunks.not_recording():
            inputs = self.critic_inputs(given)
            return self.call(self.alg.state_values, inputs, mask, optional.get("memory"))

    def critic_inputs(self, obs: Observation) -> np.ndarray:
        """``inputs`` with the global state, or with zeros for it where that is not known."""
        state = obs.state
        if state is None and self.reads_state and self.team is not None:
            state = np.zeros((len(obs.values), self.team.state_size), np.float32)
        return self.inputs(obs.values, obs.alive, state)

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        self.trunks.forget()
        super().set_weights(weights)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.trunks.forget()
        super().load_state_dict(state)
