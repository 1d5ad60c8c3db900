"""OpenSpiel's games as PettingZoo envs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyspiel
from gymnasium import spaces
from open_spiel.python.observation import INFO_STATE_OBS_TYPE, make_observation
from pettingzoo import AECEnv

from oarlock.envs.observations import MASK_KEY
from oarlock.envs.text_picture import text_picture
from oarlock.errors import InputError, suggest
from oarlock.flags import with_words_as

_KINDS = pyspiel.GameType


def load_game(name: str, parameters: Mapping[str, Any]) -> Any:
    """A game of simultaneous moves is played in turns, in which each move stays hidden."""
    bare, known = name.partition("(")[0], pyspiel.registered_names()
    if bare not in known:
        raise InputError(f"OpenSpiel has no game {bare!r}. {suggest(bare, known)}".strip())
    try:
        given = pyspiel.game_parameters_from_string(name) | with_words_as(bool, dict(parameters))
        game = pyspiel.load_game(given.pop("name"), given)
    except (pyspiel.SpielError, TypeError) as error:
        raise InputError(f"OpenSpiel cannot load {name}: {error}") from None
    if game.get_type().dynamics == _KINDS.Dynamics.SIMULTANEOUS:
        game = pyspiel.convert_to_turn_based(game)
    kind = game.get_type()
    has_tensor = kind.provides_information_state_tensor or kind.provides_observation_tensor
    if kind.dynamics != _KINDS.Dynamics.SEQUENTIAL or not has_tensor:
        raise InputError(f"OpenSpiel's {name} has no turns, or gives its players no tensor.")
    return game


class OpenSpielEnv(AECEnv):
    """A player observes its information state, or if the game has none, its observation."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(self, game: Any) -> None:
        self.game, self._rng = game, np.random.default_rng()
        self.possible_agents = [f"player_{index}" for index in range(game.num_players())]
        self._players = {name: index for index, name in enumerate(self.possible_agents)}
        has_history = game.get_type().provides_information_state_tensor
        self._observer = make_observation(game, INFO_STATE_OBS_TYPE if has_history else None)
        shape = (
            game.information_state_tensor_shape if has_history else game.observation_tensor_shape
        )
        self._choices, self._tensor = (
            game.num_distinct_actions(),
            self._observer.tensor.reshape(shape()),
        )
        self._observation_space = spaces.Dict(
            {
                "observation": spaces.Box(-np.inf, np.inf, self._tensor.shape),
                MASK_KEY: spaces.Box(0, 1, (self._choices,), np.int8),
            }
        )
        self._action_space = spaces.Discrete(self._choices)

    def observation_space(self, agent: str) -> spaces.Space:
        return self._observation_space

    def action_space(self, agent: str) -> spaces.Space:
        return self._action_space

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._seed, self._has_drawn = seed, False
        self.position, self.agents = self.game.new_initial_state(), list(self.possible_agents)
        self._returns = [0.0] * len(self.agents)
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}
        self._pass_chance()

    def step(self, action: int | None) -> None:
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        self._cumulative_rewards[self.agent_selection] = 0.0
        self.position.apply_action(action)
        self._pass_chance()
        # Unlike `rewards`, the change in `returns` has what was paid at the chance moves too.
        before, self._returns = self._returns, self.position.returns()
        for agent, old, new in zip(self.agents, before, self._returns, strict=True):
            self.rewards[agent] = new - old
            self._cumulative_rewards[agent] += new - old

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        player = self._players[agent]
        self._observer.set_from(self.position, player)
        mask = np.zeros(self._choices, np.int8)
        mask[self.position.legal_actions(player)] = 1
        return {"observation": self._tensor.copy(), MASK_KEY: mask}

    def render(self) -> np.ndarray:
        return text_picture(str(self.position))

    def describe(self, agent: str) -> str:
        """The position in words, without what is hidden from this agent."""
        kind, player = self.game.get_type(), self._players[agent]
        if (
            kind.information == _KINDS.Information.PERFECT_INFORMATION
            or self.position.is_terminal()
        ):
            return str(self.position)
        if kind.provides_information_state_string:
            return self.position.information_state_string(player)
        return self.position.observation_string(player)

    def describe_action(self, agent: str, action: int) -> str:
        return self.position.action_to_string(self._players[agent], action)

    def _pass_chance(self) -> None:
        position = self.position
        while position.is_chance_node():
            if not self._has_drawn and self._seed is not None:  # many games never need one
                self._rng, self._has_drawn = np.random.default_rng(self._seed), True
            drawn, outcomes = self._rng.random(), position.chance_outcomes()
            action = next((x for x, chance in outcomes if (drawn := drawn - chance) < 0), None)
            position.apply_action(outcomes[-1][0] if action is None else action)
        if position.is_terminal():
            self.terminations = dict.fromkeys(self.agents, True)
        else:
            self.agent_selection = self.possible_agents[position.current_player()]
