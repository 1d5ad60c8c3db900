"""OpenSpiel's games as PettingZoo envs, and a quicker way to step many of those."""

import random
from collections.abc import Mapping
from operator import sub
from typing import Any

import numpy as np
import pyspiel
from gymnasium import spaces
from open_spiel.python.observation import INFO_STATE_OBS_TYPE, make_observation
from pettingzoo import AECEnv

from oarlock.envs.observations import MASK_KEY
from oarlock.envs.steps import Observation, Step
from oarlock.envs.text_picture import text_picture
from oarlock.envs.turn_batch import TurnBatch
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


def _seed_parameter(game: Any) -> str | None:
    """For a game that draws from a generator of its own, the parameter that seeds it."""
    kind = game.get_type()
    if kind.chance_mode != _KINDS.ChanceMode.SAMPLED_STOCHASTIC:
        return None
    for name in ("rng_seed", "seed"):
        if name in kind.parameter_specification:
            return name
    raise InputError(f"OpenSpiel's {game} takes no seed, so all its copies would play one deal.")


class OpenSpielEnv(AECEnv):
    """A player observes its information state, or if the game has none, its observation."""

    def __init__(self, game: Any) -> None:
        self.game, self._rng = game, random.Random()
        hides = game.get_type().information != _KINDS.Information.PERFECT_INFORMATION
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 2, "hides_information": hides}
        self._seed_key = _seed_parameter(game)
        self.possible_agents = [f"player_{index}" for index in range(game.num_players())]
        self._players = {name: index for index, name in enumerate(self.possible_agents)}
        has_history = game.get_type().provides_information_state_tensor
        self._observer = make_observation(game, INFO_STATE_OBS_TYPE if has_history else None)
        shape = (
            game.information_state_tensor_shape if has_history else game.observation_tensor_shape
        )
        self._choices, self._shape = game.num_distinct_actions(), tuple(shape())
        self._observation_space = spaces.Dict(
            {
                "observation": spaces.Box(-np.inf, np.inf, self._shape),
                MASK_KEY: spaces.Box(0, 1, (self._choices,), np.int8),
            }
        )
        self._action_space = spaces.Discrete(self._choices)

    def observation_space(self, agent: str) -> spaces.Space:
        return self._observation_space

    def action_space(self, agent: str) -> spaces.Space:
        return self._action_space

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.agents = list(self.possible_agents)
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos: dict[str, Any] = {agent: {} for agent in self.agents}
        self.deal(seed)
        self._pass_turn()

    def deal(self, seed: int | None) -> None:
        self._seed, self._has_drawn = seed, False
        if self._seed_key and seed is not None:
            parameters = self.game.get_parameters() | {self._seed_key: seed}
            self.game = pyspiel.load_game(self.game.get_type().short_name, parameters)
        self.position, self._returns = self.game.new_initial_state(), [0.0] * len(self._players)
        self._pass_chance()

    def move(self, action: int | None) -> list[float]:
        """Gives each player's reward, with what it was paid at the chance moves that follow."""
        self.position.apply_action(action)
        self._pass_chance()
        before, self._returns = self._returns, self.position.returns()
        return [*map(sub, self._returns, before)]

    def tensor(self, player: int) -> np.ndarray:
        """What the player observes, flat. The next call overwrites it."""
        self._observer.set_from(self.position, player)
        return self._observer.tensor

    def step(self, action: int | None) -> None:
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        self._cumulative_rewards[self.agent_selection] = 0.0
        for agent, reward in zip(self.agents, self.move(action), strict=True):
            self.rewards[agent] = reward
            self._cumulative_rewards[agent] += reward
        self._pass_turn()

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        player = self._players[agent]
        mask = np.zeros(self._choices, np.int8)
        mask[self.position.legal_actions(player)] = 1
        return {"observation": self.tensor(player).reshape(self._shape).copy(), MASK_KEY: mask}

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
                self._rng, self._has_drawn = random.Random(self._seed), True
            drawn, outcomes = self._rng.random(), position.chance_outcomes()
            action = next((x for x, chance in outcomes if (drawn := drawn - chance) < 0), None)
            position.apply_action(outcomes[-1][0] if action is None else action)

    def _pass_turn(self) -> None:
        if self.position.is_terminal():
            self.terminations = dict.fromkeys(self.agents, True)
        else:
            self.agent_selection = self.possible_agents[self.position.current_player()]


class OpenSpielBatch(TurnBatch):
    """For an ``OpenSpielEnv`` with no wrapper or time limit, whose answers need no checks."""

    def _step(self, packed: np.ndarray) -> Step:
        copies, seats = self.copies, len(self.team)
        values = np.zeros((copies, seats, self.team.obs_sizes[0]), np.float32)
        choices, alive = self.team.actions[0].size, np.zeros((copies, seats), bool)
        mask, ended, rewards = bytearray(copies * seats * choices), np.zeros(copies, bool), []
        self._ended = over = list[int]()
        for copy, actions in enumerate(packed.tolist()):
            env, game = self.envs[copy], self._games[copy]
            rewards.append(env.move(actions[game.mover]))
            if env.position.is_terminal():
                over.append(copy)
                if copy == 0 and self.before_reset is not None:
                    self.before_reset()
                env.deal(self._start_episode(copy))
            game.mover = mover = env.position.current_player()
            values[copy, mover], alive[copy, mover] = env.tensor(mover), True
            first = (copy * seats + mover) * choices
            for action in env.position.legal_actions():
                mask[first + action] = 1
        ended[over] = True
        rows, allowed = values.reshape(copies, -1), np.frombuffer(mask, bool).reshape(copies, -1)
        obs = Observation(rows, alive, allowed)
        final = Observation(np.zeros_like(rows), np.zeros_like(alive))
        terminated = ended[:, None].repeat(seats, axis=1)
        return Step(obs, np.array(rewards, np.float32), terminated, ended, final)
