"""Acting and learning from NumPy, for any algorithm that learns from replayed transitions."""

import os
from typing import Any

import numpy as np

from oarlock.agents.base import Agent
from oarlock.agents.normaliser import Normaliser
from oarlock.algorithms.batch import Losses
from oarlock.envs import ActionShape, Team
from oarlock.models.actions import ActionHead
from oarlock.schedules import Constant, as_schedule


class OffPolicyAgent(Agent):
    """Observations and actions are joint rows: one, or a batch.

    The algorithm has ``predict(obs)``, ``sample(obs)`` and ``learn(obs, action, reward, next_obs,
    terminal)``; for discrete actions the first two give a score for each choice. Where an env has
    masks, ``sample`` also gets ``mask``. Actions are random for ``warmup_steps``. ``rates`` pairs
    optimisers with schedules, which count the rows given to ``sample``.
    """

    _declared_state = "rng"

    def __init__(
        self,
        algorithm: Any,
        team: Team | None = None,
        *,
        warmup_steps: int = 0,
        rates: Any = (),
        normaliser: Normaliser | None = None,
        seed: int | np.random.SeedSequence | None = None,
    ) -> None:
        super().__init__(algorithm, normaliser)
        self.warmup_steps = warmup_steps
        self.rng = np.random.default_rng(seed)
        self._rates = [(optimizer, as_schedule(rate)) for optimizer, rate in rates]
        team = team or getattr(algorithm.model, "team", None)
        self._team = team if isinstance(team, Team) else None
        self._head: Any = getattr(algorithm.model, "action_head", None)
        if self._head is None and self._team is not None:
            self._head = ActionHead(self._team.actions)

    def predict(self, obs: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """The policy's best action. ``mask``, shaped like the action, is false where forbidden."""
        return self._chosen(self._output(self.alg.predict, obs), obs, mask)

    def sample(self, obs: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """An exploring action."""
        if self.steps >= self.warmup_steps:
            output = self._explore(obs, None if mask is None else np.atleast_2d(mask))
        else:
            if self._head is None:
                self._output(self.alg.predict, obs)
            shape = (len(np.atleast_2d(obs)), self._head.size)
            output = self.rng.uniform(-1, 1, shape).astype(np.float32)
        self._count_steps(len(output))
        return self._chosen(output, obs, mask)

    def learn(
        self,
        obs: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        next_obs: np.ndarray,
        terminal: np.ndarray,
        **optional: np.ndarray | None,
    ) -> Any:
        """One update on a batch of transitions, which also feeds the normaliser.

        It gives what the algorithm's ``learn`` does, with arrays for tensors.
        """
        began = self._rollout_start()
        for optimizer, rate in self._rates:
            optimizer.learning_rate = rate.value if type(rate) is Constant else rate(began)
        if optional or self.normaliser is not None:
            obs, next_obs, optional = self._prepared(obs, next_obs, optional)
        else:
            obs, next_obs = self._inputs(obs), self._inputs(next_obs)
        fields = (obs, action, reward, next_obs, terminal)
        arrays = [x if type(x) is np.ndarray else _array(x) for x in fields]
        losses = self.call(self.alg.learn, *arrays, **optional)
        if not isinstance(losses, Losses):
            return losses
        critic_loss, actor_loss = losses
        pair = critic_loss.item(), None if actor_loss is None else actor_loss.item()
        as_floats = tuple.__new__(Losses, pair)
        as_floats.td_error, as_floats.extras = losses.td_error, losses.extras
        return as_floats

    def restore(self, save_path: str | os.PathLike[str], model: Any = None) -> None:
        """Loads saved weights into the model and its target, so that learning can go on."""
        super().restore(save_path, model)
        if model is None and hasattr(self.alg, "sync_target"):
            self.alg.sync_target(decay=0)

    def _explore(self, obs: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        return self._output(self.alg.sample, obs, *(() if mask is None else (mask,)))

    def _output(self, method: Any, obs: np.ndarray, *rest: np.ndarray) -> np.ndarray:
        rows = obs if type(obs) is np.ndarray and obs.ndim == 2 else np.atleast_2d(obs)
        with self.acting():
            output = self.call(method, self._inputs(rows), *rest)
        if self._head is None:  # a model written for PARL: one agent, continuous actions
            self._head = ActionHead([ActionShape(output.shape[1])])
        return output

    def _chosen(self, output: np.ndarray, obs: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        if mask is not None or self._head.any_discrete:
            output = self._head.choose(output, None if mask is None else np.atleast_2d(mask))
        return output[0] if np.asarray(obs).ndim == 1 else output

    def _prepared(
        self, obs: np.ndarray, next_obs: np.ndarray, optional: dict[str, Any]
    ) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
        """Feeds the normalisers, and gives the model's inputs and the fields that are left."""
        given = {name: np.asarray(x) for name, x in optional.items() if x is not None}
        present, next_present = (self._present(given.get(x)) for x in ("mask", "next_mask"))
        state, next_state = given.pop("state", None), given.pop("next_state", None)
        self._observe(obs, present, state)
        inputs = self._inputs(obs, present, state)
        return inputs, self._inputs(next_obs, next_present, next_state), given

    def _present(self, mask: np.ndarray | None) -> np.ndarray | None:
        """[batch, obs_size]: false for absent agents, whose mask allows them nothing at all."""
        team = self._team
        if mask is None or team is None or mask.shape[1:] != (team.action_size,):
            return None
        starts = [columns.start for columns in team.action_slices]
        return np.logical_or.reduceat(mask, starts, axis=1).repeat(team.obs_sizes, axis=1)


def _array(values: np.ndarray) -> np.ndarray:
    if values is None:  # NumPy would make a NaN of it
        raise TypeError("Expected an array, not None.")
    return np.asarray(values)
