"""A ``CompiledGame``, uncompiled, as a PettingZoo env."""

from typing import Any

import gymnasium
import numpy as np
from pettingzoo import AECEnv

from oarlock.envs.compiled.bases import CompiledGame
from oarlock.envs.observations import MASK_KEY
from oarlock.envs.values import as_numbers
from oarlock.envs.wrappers import method_of
from oarlock.errors import InputError


class Turns(AECEnv):
    """If the game has masks, each observation is a dict of ``observation`` and ``action_mask``."""

    def __init__(self, game: CompiledGame) -> None:
        self.env, self.metadata = game, {"name": type(game).__name__, **game.metadata}
        self.possible_agents = [f"player_{index}" for index in range(game.players)]
        self._masks, self._seen = method_of(game, "action_masks"), game.observation_space
        if self._masks is not None:
            self._choices = gymnasium.spaces.flatdim(game.action_space)
            flags = gymnasium.spaces.Box(0, 1, (self._choices,), np.int8)
            self._seen = gymnasium.spaces.Dict({"observation": self._seen, MASK_KEY: flags})
        game.np_random = np.random.default_rng()

    def observation_space(self, agent: str) -> gymnasium.Space:
        return self._seen

    def action_space(self, agent: str) -> gymnasium.Space:
        return self.env.action_space

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        if seed is not None:
            self.env.np_random = np.random.default_rng(seed)
        self.env.reset()
        self.agents = [*self.possible_agents]
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}
        self._pass_turn()

    def step(self, action: Any) -> None:
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        result = self.env.step(action)
        paid = as_numbers(result[0]) if isinstance(result, tuple) and len(result) == 2 else None
        if paid is None or paid.shape != (len(self.agents),):
            raise InputError(
                f"step() must give a reward for each of {len(self.agents)} players, and whether "
                f"the game is over, as in `return (1, -1), True`. It gave {result!r:.80}."
            )
        self._cumulative_rewards[self.agent_selection] = 0.0
        self.rewards = dict(zip(self.agents, paid.tolist(), strict=True))
        self.terminations = dict.fromkeys(self.agents, bool(result[1]))
        self._accumulate_rewards()
        if not result[1]:
            self._pass_turn()

    def observe(self, agent: str) -> Any:
        seen = self.env.observe(self.possible_agents.index(agent))
        if self._masks is None:
            return seen
        moves = agent == self.agent_selection and not self.terminations.get(agent, True)
        mask = self._masks() if moves else np.zeros(self._choices)
        return {"observation": seen, MASK_KEY: np.array(mask, np.int8).ravel()}

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        """A game holds nothing but numbers."""

    def _pass_turn(self) -> None:
        if self.env.mover not in range(len(self.possible_agents)):
            raise InputError(f"`mover` is {self.env.mover!r}, which is no player's number.")
        self.agent_selection = self.possible_agents[int(self.env.mover)]
