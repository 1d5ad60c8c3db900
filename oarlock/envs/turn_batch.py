"""Copies of a PettingZoo AECEnv, whose agents take turns."""

import math
import sys
from functools import partial
from typing import Any

import numpy as np

from oarlock.envs.adapter import Adapter
from oarlock.envs.codec import Codec
from oarlock.envs.pettingzoo_batch import spaces_by_agent
from oarlock.envs.steps import Observation, Step
from oarlock.envs.values import as_flag, as_reward, measures_in, success_in
from oarlock.errors import InputError, env_fault


def takes_turns(env: Any) -> bool:
    from pettingzoo import AECEnv  # slow, and Gymnasium runs never need it

    return isinstance(env, AECEnv)


def in_turns(env: Any) -> Any:
    """The game inside PettingZoo's ``turn_based_aec_to_parallel``, or else ``env`` itself."""
    conversions = sys.modules.get("pettingzoo.utils.conversions")
    is_converted = conversions and isinstance(env, conversions.turn_based_aec_to_parallel_wrapper)
    return env.aec_env if is_converted else env


class _Game:
    """What has happened so far in one copy's episode. Each list has an item for each agent."""

    def __init__(self, agents: int) -> None:
        self.mover = 0
        self.is_out = [False] * agents
        self.owed = [0.0] * agents  # what it was paid since its last move
        self.total = [0.0] * agents


class TurnBatch(Adapter):
    """A step is one move in each copy. Only the agent whose turn it is counts as ``alive``.

    Any agent may be paid at a step, or terminate. In a step's ``final``, the agents that are
    ``alive`` are those that it truncated, with their last observations.
    """

    def _read_spaces(self, env: Any) -> Codec:
        self._games: list[_Game] = []
        self.hides_information = getattr(env, "metadata", {}).get("hides_information")
        return Codec(spaces_by_agent(env), by_name=True, takes_turns=True)

    def _reset(self) -> Observation:
        self._games = [_Game(len(self.team)) for _ in self.envs]
        values, mask = np.zeros((self.copies, self.team.obs_size), np.float32), None
        for copy in range(self.copies):
            mask = self._restart(copy, values, mask)
        return self._of_movers(values, mask)

    def _step(self, packed: np.ndarray) -> Step:
        shape = self.copies, len(self.team)
        actions = [self.codec.decode_agent(index, packed) for index in range(len(self.team))]
        values, last = np.zeros((2, self.copies, self.team.obs_size), np.float32)
        reward, (terminated, truncated) = np.zeros(shape, np.float32), np.zeros((2, *shape), bool)
        mask = last_mask = None
        self._ended = over = list[int]()
        for copy, (env, game) in enumerate(zip(self.envs, self._games, strict=True)):
            try:
                game.owed[game.mover] = 0.0
                leavers = self._move(copy, actions[game.mover][copy], reward)
                for index, is_cut in leavers.items():
                    (truncated if is_cut else terminated)[copy, index] = True
                    if is_cut:
                        key = self.codec.keys[index]
                        seen = env.observe(key), env.infos.get(key)
                        last_mask = self.codec.write(index, *seen, last, last_mask, copy, False)
                if self._is_over(copy):
                    over.append(copy)
                    self._finish(copy)
                    mask = self._restart(copy, values, mask)
                else:
                    mask = self._show_mover(copy, values, mask)
            except InputError:
                raise
            except (Exception, SystemExit) as error:
                raise env_fault(error, self.name)  # noqa: B904
        ended = np.zeros(self.copies, bool)
        ended[over] = True
        if truncated.any():
            self.codec.check_finite(last)
        final = Observation(last, truncated, last_mask)
        return Step(self._of_movers(values, mask), reward, terminated, ended, final)

    def _move(self, copy: int, action: Any, reward: np.ndarray) -> dict[int, bool]:
        """Makes the move, and the empty ones by which agents leave. Gives those that left.

        For each of them it says whether it was truncated, as opposed to terminated.
        """
        env, game, leavers = self.envs[copy], self._games[copy], dict[int, bool]()
        key, is_last = self.codec.keys[game.mover], self._out_of_time(copy)
        for _ in range(len(self.team) + 1):
            env.step(action)
            for paid, amount in env.rewards.items():
                if type(amount) not in (int, float) or amount:
                    index, amount = self.codec.index(paid), as_reward(amount, paid)
                    reward[copy, index] += amount
                    game.owed[index] += amount
                    game.total[index] += amount
            if action is not None and (info := env.infos.get(key)):
                self._add_measures(copy, measures_in(info))
                self._add_info(copy, [info])
            self._find_leavers(copy, leavers, is_last)
            if self._is_over(copy) or not game.is_out[self.codec.index(env.agent_selection)]:
                return leavers
            action = None
        raise InputError(
            f"Agent {env.agent_selection!r} is done, and step(None) does not pass its turn on. "
            "Call self._was_dead_step(action) there."
        )

    def _find_leavers(self, copy: int, leavers: dict[int, bool], is_last: bool) -> None:
        env, game = self.envs[copy], self._games[copy]
        ends, cuts, agents = env.terminations, env.truncations, env.agents
        for index, key in enumerate(self.codec.keys):
            end, cut = ends.get(key, False), cuts.get(key, False)
            if game.is_out[index] or (end is False and cut is False and not is_last):
                continue
            end, cut = as_flag(end, "terminated"), as_flag(cut, "truncated")
            if end or cut or (is_last and key in agents):
                game.is_out[index], leavers[index] = True, is_last or not end
        if not agents:  # it removed them without a word
            left = [index for index, is_out in enumerate(game.is_out) if not is_out]
            leavers |= dict.fromkeys(left, False)
            game.is_out = [True] * len(self.team)

    def _is_over(self, copy: int) -> bool:
        is_out = self._games[copy].is_out
        return any(is_out) and all(is_out[self.codec.index(x)] for x in self.envs[copy].agents)

    def _finish(self, copy: int) -> None:
        env = self.envs[copy]
        if env.agents:
            self._check_reward(copy, env.agent_selection, env.last(observe=False)[1])
        self._add_measures(copy, success_in(env.infos.values()))
        if copy == 0 and self.before_reset is not None:
            self.before_reset()

    def _restart(self, copy: int, values: np.ndarray, mask: np.ndarray | None) -> np.ndarray | None:
        self._games[copy] = _Game(len(self.team))
        self._call(partial(self.envs[copy].reset, seed=self._start_episode(copy)))
        return self._call(self._show_mover, copy, values, mask)

    def _show_mover(
        self, copy: int, values: np.ndarray, mask: np.ndarray | None
    ) -> np.ndarray | None:
        env = self.envs[copy]
        obs, owed, _, _, info = env.last()
        self._games[copy].mover = index = self.codec.index(key := env.agent_selection)
        if owed != self._games[copy].owed[index]:
            self._check_reward(copy, key, owed)
        return self.codec.write(index, obs, info, values, mask, copy)

    def _check_reward(self, copy: int, key: Any, given: Any) -> None:
        """Many envs never add up their rewards, or never clear the sums. Either is harmless."""
        game, index, given = self._games[copy], self.codec.index(key), as_reward(given, key)
        usual = 0.0, game.owed[index], game.total[index]
        if not any(math.isclose(given, each, rel_tol=1e-4, abs_tol=1e-9) for each in usual):
            raise InputError(
                f"Agent {key!r}: last() gives the reward {given:g}, but `rewards` has paid it "
                f"{game.owed[index]:g} since its last move. At each step, set `rewards` for every "
                "agent, and then call _accumulate_rewards()."
            )

    def _of_movers(self, values: np.ndarray, mask: np.ndarray | None) -> Observation:
        self.codec.check_finite(values)
        movers = np.array([game.mover for game in self._games])
        alive = movers[:, None] == np.arange(len(self.team))
        if mask is not None:
            mask &= alive.repeat(self.team.action_sizes, axis=1)
        return Observation(values, alive, mask)

    def _take_over(self, alone: list[Any]) -> None:
        super()._take_over(alone)
        self._games = [adapter._games[0] for adapter in alone]
