"""Epsilon-greedy acting, and learning from transitions or sequences, for DQN and its relatives."""

from typing import Any

import numpy as np
from paddle import Tensor

from oarlock.agents.normaliser import Normaliser
from oarlock.agents.off_policy import OffPolicyAgent
from oarlock.agents.reward_normaliser import RewardNormaliser
from oarlock.algorithms import DQN
from oarlock.envs import ActionShape, Observation, Team
from oarlock.errors import InputError
from oarlock.models import ActionHead, DQNModel
from oarlock.schedules import Schedule, as_schedule


class DQNAgent(OffPolicyAgent):
    """Drives a DQN, IQL, VDN or QMIX. Observations and one-hot actions are joint rows.

    Each agent of each copy takes a random allowed action with the chance ``epsilon``, and always
    during ``warmup_steps``. With memory, it acts through ``act`` alone. Schedules count the rows
    on which it explored.
    """

    _declared_state = "reward_normaliser"
    not_saved = ("replayed_notes",)

    def __init__(
        self,
        algorithm: DQN,
        team: Team | None = None,
        *,
        epsilon: float | Schedule = 0.05,
        warmup_steps: int = 0,
        learning_rate: float | Schedule | None = None,
        normalise_rewards: bool = False,
        normaliser: Normaliser | None = None,
        seed: int | np.random.SeedSequence | None = None,
    ) -> None:
        rates = [] if learning_rate is None else [(algorithm.optimizer, learning_rate)]
        super().__init__(
            algorithm,
            team,
            warmup_steps=warmup_steps,
            rates=rates,
            normaliser=normaliser,
            seed=seed,
        )
        self.epsilon = as_schedule(epsilon)
        self._memory_size = getattr(algorithm.model, "memory_size", 0)
        self.replayed_notes = ("memory",) * bool(self._memory_size)  # type: ignore[misc]
        rewards = 1 if algorithm.mixes or self._team is None else len(self._team)
        self.reward_normaliser = (
            RewardNormaliser(rewards, algorithm.gamma) if normalise_rewards else None
        )

    def initial_state(self, copies: int) -> np.ndarray | None:
        return np.zeros((copies, self._memory_size), np.float32) if self._memory_size else None

    def act(
        self, obs: Observation, state: np.ndarray | None, *, explore: bool
    ) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray | None]:
        if state is None:
            return super().act(obs, state, explore=explore)
        with self.acting():
            q, after = self.call(self.alg.unroll, self._inputs(obs.values), state)
        if obs.alive is not None:  # an agent that comes later starts afresh
            after = after * obs.alive.repeat(self._memory_size // obs.alive.shape[1], axis=1)
        if not explore:
            return self._head.choose(q, obs.mask), {}, after
        action = self._head.choose(self._epsilon_greedy(q), obs.mask)
        self._count_steps(len(action))
        return action, {"memory": state}, after

    def learn(self, *fields: np.ndarray, **named: Any) -> Any:
        """One update on what a replay's ``sample`` gives: transitions, or sequences of them."""
        rows = dict(zip(("obs", "action", "reward", "next_obs", "terminal"), fields, strict=False))
        rows |= {name: x for name, x in named.items() if x is not None}
        if (valid := rows.pop("valid", None)) is not None:
            first = {"memory": rows.pop("memory")[0]} if "memory" in rows else {}
            rows = {name: x.reshape(valid.size, -1) for name, x in rows.items()}
            rows |= {"valid": valid, **first}
        if self.alg.mixes:
            require_one_reward(rows["reward"], rows.get("alive"), self._team)
        if self.reward_normaliser is not None:
            rows["reward"] = self.reward_normaliser(**rows)
        if not self.alg.optimizer.steps:
            self._centre_on(rows["obs"])
        return super().learn(**rows)

    def greedy(self, obs: Tensor) -> Tensor:
        return self.alg.predict(self._in_shape(obs))

    def greedy_step(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.alg.unroll(self._in_shape(obs), state)

    @property
    def state_slices(self) -> list[slice]:
        """The columns of the state that each agent uses."""
        width = self._memory_size // len(self._head.sizes)
        return [slice(at, at + width) for at in range(0, self._memory_size, width)]

    def _inputs(self, *given: Any) -> np.ndarray:
        return self._in_shape(super()._inputs(*given))

    def _in_shape(self, rows: Any) -> Any:
        """A model written for PARL takes frames in their own shape."""
        shape = self._team and self.alg.head is None and self._team.frame_shape
        return rows.reshape([-1, *shape]) if shape else rows

    def _explore(self, obs: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        return self._epsilon_greedy(self._output(self.alg.predict, obs))

    def _output(self, method: Any, obs: np.ndarray, *rest: np.ndarray) -> np.ndarray:
        if self._memory_size:
            raise InputError("This agent has memory: call act(obs, state, explore=...).")
        output = super()._output(method, obs, *rest)
        if not self._head.any_discrete:  # a model written for PARL, and no team
            self._head = ActionHead([ActionShape.discrete(output.shape[1])])
        return output

    def _epsilon_greedy(self, q: np.ndarray) -> np.ndarray:
        """Random scores for the agents that explore: the largest allowed one is a uniform draw."""
        epsilon = 1 if self.steps < self.warmup_steps else self.epsilon(self.steps)
        explores = self.rng.random((len(q), len(self._head.sizes))) < epsilon
        return np.where(explores[:, self._head.owner], self.rng.random(q.shape, np.float32), q)

    def _centre_on(self, frames: np.ndarray) -> None:
        """Without the background, what moves is all that a new trunk sees."""
        for model in (self.alg.model, self.alg.target_model):
            trunk = model.trunk if isinstance(model, DQNModel) else None
            if trunk is not None and not trunk.mean_frame.numpy().any():
                trunk.centre_on(np.mean(frames, axis=0))


def require_one_reward(reward: np.ndarray, alive: np.ndarray | None, team: Team | None) -> None:
    """Refuses rewards [rows, agents] that differ among the agents that acted or were paid."""
    reward = np.reshape(reward, (len(reward), -1))
    if alive is not None:
        reward = np.where(np.logical_or(alive, reward != 0), reward, np.nan)
    acted = reward.T.copy()
    low, high = np.fmin.reduce(acted), np.fmax.reduce(acted)
    if (differs := high - low > 1e-6 * np.abs(high)).any():
        row, names = acted[:, differs.argmax()], team.names if team else range(len(acted))
        each = [f"{names[i]} got {row[i]:g}" for i in (np.nanargmin(row), np.nanargmax(row))]
        raise InputError(
            f"vdn and qmix learn one value for the team, and this team's rewards differ: "
            f"{' and '.join(each)}. Set env.common_reward=sum (or mean), or use iql."
        )
