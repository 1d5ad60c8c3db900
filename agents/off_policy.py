"""Acting and learning from NumPy, for any algorithm that learns from replayed transitions."""

import os
from typing import Any, Protocol, runtime_checkable

import numpy as np

from oarlock.agents.exploration import Exploration, Sampling
from oarlock.agents.exploring import ExploringAgent
from oarlock.agents.one_reward import require_one_reward
from oarlock.agents.rewards import RewardNormaliser
from oarlock.algorithms import Algorithm
from oarlock.envs import Observation, Team
from oarlock.sampling.player import Notes
from oarlock.state import Names


@runtime_checkable
class HasTarget(Protocol):
    """An algorithm with a target network, as PARL's have."""

    def sync_target(self, decay: float) -> None: ...


class OffPolicyAgent(ExploringAgent):
    """Learns from a replay's transitions. By default it explores by the algorithm's ``sample``.

    With ``normalise_rewards`` it learns the same from rewards in any units. That needs the
    discount, which is ``gamma`` or else the algorithm's. Other options are ``ExploringAgent``'s.
    """

    saved_fields: Names = ("reward_normaliser",)
    not_saved: Names = ("replayed_notes",)

    def __init__(
        self,
        algorithm: Algorithm,
        team: Team | None = None,
        *,
        exploration: Exploration | None = None,
        normalise_rewards: bool = False,
        gamma: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(algorithm, exploration or Sampling(), team, **options)
        if self._networks.memory_size:
            self.replayed_notes = (*self.replayed_notes, "memory")
        self.reward_normaliser = None
        if normalise_rewards:
            rewards = 1 if self.mixes or self.team is None else len(self.team)
            discount = algorithm.gamma if gamma is None else gamma
            self.reward_normaliser = RewardNormaliser(rewards, discount)

    def explore(self, obs: Observation) -> tuple[np.ndarray, Notes]:
        self._notes = Notes()
        rows = self.sample(obs.values, obs.mask)  # which a subclass may override
        return rows, self._notes

    def exploit(self, obs: Observation) -> np.ndarray:
        return self.predict(obs.values, obs.mask)

    def learn(  # type: ignore[override]
        self,
        obs: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        next_obs: np.ndarray,
        terminal: np.ndarray,
        **optional: np.ndarray | None,
    ) -> Any:
        """One update on what a replay's ``sample`` gives, which also feeds the normalisers.

        It gives what the algorithm's ``learn`` does, with arrays for tensors.
        """
        if obs is None or action is None or reward is None or next_obs is None or terminal is None:
            raise TypeError("Expected an array, not None.")  # NumPy would make a NaN of it
        rows = {"obs": obs, "action": action, "reward": reward, "next_obs": next_obs}
        rows["terminal"] = terminal
        rows = {name: np.asarray(x) for name, x in (rows | optional).items() if x is not None}
        rows = self.model_batch(_steps_as_rows(rows) if "valid" in rows else rows)
        fields = [rows.pop(name) for name in ("obs", "action", "reward", "next_obs", "terminal")]
        return self.update(*fields, **rows)

    def model_batch(self, rows: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A batch's fields as the algorithm takes them, with the model's inputs in them."""
        if self.mixes:
            require_one_reward(rows["reward"], rows.get("alive"), self.team)
        alive, next_alive = self.alive_in(rows.get("mask")), self.alive_in(rows.get("next_mask"))
        state, next_state = rows.pop("state", None), rows.pop("next_state", None)
        self.observe(rows["obs"], alive, state)
        rows["obs"] = self.inputs(rows["obs"], alive, state)
        rows["next_obs"] = self.inputs(rows["next_obs"], next_alive, next_state)
        if self.reward_normaliser is not None:
            ends = self._ends(rows["terminal"], next_alive)
            scaled = self.reward_normaliser(**rows | {"terminal": ends})
            rows["reward"] = scaled.reshape(rows["reward"].shape)
        return rows

    def _ends(self, terminal: np.ndarray, next_alive: np.ndarray | None) -> np.ndarray:
        """Where no value follows. A team that learns one value goes on while any agent does."""
        if next_alive is None and not self.mixes:
            return terminal
        ends = terminal.reshape(len(terminal), -1) > 0
        ends = ends if next_alive is None else ends | ~next_alive
        return ends.all(axis=1, keepdims=True).repeat(ends.shape[1], 1) if self.mixes else ends

    def restore(self, save_path: str | os.PathLike[str], model: Any = None) -> None:
        """Loads saved weights into the model and its target, so that learning can go on."""
        super().restore(save_path, model)
        if model is None and isinstance(self.alg, HasTarget):
            self.alg.sync_target(decay=0)


def _steps_as_rows(sequences: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Fields [steps, sequences, ...] as a ``Batch`` has them."""
    whole = {"valid": sequences.pop("valid")}
    if "memory" in sequences:
        whole["memory"] = sequences.pop("memory")[0]
    return {name: x.reshape(whole["valid"].size, -1) for name, x in sequences.items()} | whole
