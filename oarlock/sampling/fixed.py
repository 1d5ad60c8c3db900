"""Makes fixed (non-learning) agents part of the env, so that algorithms need not handle them.

They choose an action as soon as an observation arrives. Their observations and actions are appended
to the env's state. A critic therefore sees their actions in the state, and their policy's next
actions in the next state.
"""

from collections.abc import Callable, Collection, Mapping
from copy import copy
from typing import Any

import numpy as np

from oarlock.envs import EnvBatch, Observation, Step
from oarlock.envs.sides import SharedAgents, columns_in_state, fixed_agents, learning_team
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.player import Act, start_episodes
from oarlock.sampling.players_state import hear_results, load_players, players_in, players_state


class FixedBatch(EnvBatch):
    """``envs`` as the learners see it. ``players`` plays the agents that match ``patterns``."""

    def __init__(
        self,
        envs: EnvBatch,
        patterns: Collection[str],
        players: Callable[[np.random.Generator], Act],
    ) -> None:
        whole = envs.team
        self.whole, self.copies, self._players = envs, envs.copies, players
        self.team, self._fixed = learning_team(whole, patterns), fixed_agents(whole.names, patterns)
        self._learners = SharedAgents(self.team, whole)
        self._obs_columns, self._action_columns = columns_in_state(whole, self._fixed)
        self._groups = [  # the fixed agents' one-hot groups
            slice(end - count, end)
            for agent in np.flatnonzero(self._fixed).tolist()
            for count, end in _ends(whole.actions[agent].choices, whole.action_slices[agent].stop)
        ]

    def reset(self, seed: int) -> Observation:
        self._rng = np.random.default_rng([seed, 1])  # a different stream from the env's
        self._act = self._players(self._rng)
        obs, self._returns = self.whole.reset(seed), np.zeros((self.copies, len(self._fixed)))
        self._action = self._choose(obs)
        return self._shown(obs, self._action)

    def step(self, action: np.ndarray) -> Step:
        joint = self._learners.action(action)
        joint[:, self._action_columns] = self._action
        step, learners = self.whole.step(joint), self._learners.agents[1]
        terminated = step.terminated[:, learners]

        # Where an episode or agent ended, bootstrapping needs the fixed agents' actions at `final`.
        differs = step.ended | (self._alive(step.obs) != self._alive(step.final)).any(axis=1)
        followed = self._foresee(step.final, differs & ~terminated.all(axis=1))
        self._returns = self._returns + step.points
        if step.ended.any():
            hear_results(self._act, step.ended, self._returns, ~self._fixed)
            self._returns[step.ended] = 0
            start_episodes(self._act, step.ended)
        self._action = self._choose(step.obs)
        obs = final = self._shown(step.obs, self._action)
        if step.final is not step.obs:
            final = self._shown(step.final, np.where(differs[:, None], followed, self._action))
        score = None if step.score is None else step.score[:, learners]
        return Step(
            obs, step.reward[:, learners], terminated, step.ended, final, score, step.measures
        )

    def set_attributes(self, values: Mapping[str, float]) -> None:
        self.whole.set_attributes(values)

    def state_dict(self) -> dict[str, Any]:
        return {
            "envs": self.whole.state_dict(),
            "action": self._action,
            "rng": self._rng.bit_generator.state,
            "players": players_state(self._act),
            "returns": self._returns,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.whole.load_state_dict(state["envs"])
        self._action, self._rng.bit_generator.state = state["action"], state["rng"]
        self._returns = state.get("returns", self._returns).copy()
        load_players(self._act, state["players"])

    def close(self) -> None:
        self.whole.close()

    def _choose(self, obs: Observation) -> np.ndarray:
        """The fixed agents' actions as critic input: one-hot if discrete, zero if absent."""
        obs = mask_absent(self.whole.team, obs)
        scores = self._act(obs)
        action = scores.clip(-1, 1)
        for group in self._groups:
            own = scores[:, group]
            action[:, group] = own.argmax(axis=1, keepdims=True) == np.arange(own.shape[1])
        return (action if obs.mask is None else action * obs.mask)[:, self._action_columns]

    def _foresee(self, obs: Observation, rows: np.ndarray) -> np.ndarray:
        """``_choose`` for ``rows``, [copies] bool, without advancing any hidden state."""
        if not rows.any():
            return np.zeros_like(self._action)
        memories = [(player, copy(player.hidden_state)) for player in players_in(self._act)]
        action = self._choose(obs._replace(alive=self._alive(obs) & rows[:, None]))
        for player, memory in memories:
            player.hidden_state = memory
        return action

    def _alive(self, obs: Observation) -> np.ndarray:
        return np.ones((self.copies, len(self._fixed)), bool) if obs.alive is None else obs.alive

    def _shown(self, obs: Observation, action: np.ndarray) -> Observation:
        own = [] if obs.state is None else [obs.state]
        state = np.hstack([*own, obs.values[:, self._obs_columns], action], dtype=np.float32)
        return self._learners.observation(obs, state)


def _ends(choices: tuple[int, ...], stop: int) -> list[tuple[int, int]]:
    """(size, end column) of each one-hot group, where the last group ends at ``stop``."""
    return [(count, stop - sum(choices[index + 1 :])) for index, count in enumerate(choices)]
