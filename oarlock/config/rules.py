"""Defaults that follow from the env and the run's length. docs/defaults.md states each rule."""

import inspect
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.config.names import is_within, plain
from oarlock.envs import EnvBatch, Team
from oarlock.envs.sides import are_alike, sides_of
from oarlock.sampling.game_facts import GameFacts, game_facts
from oarlock.sampling.random_rewards import cancel, differ, random_rewards

if TYPE_CHECKING:
    from oarlock.config.schema import Config


@dataclass
class Task:
    """What a rule may know of an env. ``team`` has the agents that learn."""

    team: Team
    _envs: EnvBatch
    _config: "Config"
    #: False if a second copy cannot be made, or shares state with the first.
    allows_copies: bool = True
    #: How many rows the run's data has, and whether they have rewards.
    logged_rows: int = 0
    has_logged_rewards: bool = False
    #: Whether it starts from a policy that was learned from data.
    is_cloned: bool = False

    @property
    def has_goals(self) -> bool:
        """Whether it is a goal env, whose steps hindsight can relabel."""
        return self._envs.has_goals

    @cached_property
    def game(self) -> GameFacts | None:
        """For a game of turns, what random play shows of it."""
        return game_facts(self._envs, self._config.total_steps) if self.team.seats else None

    def updates_for(self, passes: int, batch_size: int, least: int, most: int) -> int:
        """The updates, in thousands and within limits, that go over the data so many times."""
        return min(max(round(passes * self.logged_rows // batch_size, -3), least), most)

    @property
    def is_batched(self) -> bool:
        """Whether many copies step in about the time of one."""
        return self._envs.is_batched

    @property
    def vector_size(self) -> int | None:
        """For a vector env of a fixed size, that size."""
        return self._envs.vector_size

    @property
    def has_shaped_rewards(self) -> bool:
        return self._envs.has_shaped_rewards

    @property
    def has_large_frames(self) -> bool:
        """Whether a lone agent sees only a picture of 64x64 or more, as on Atari."""
        return _is_large(self.team.frame_shape)

    def team_keys(self, one_value: bool) -> dict[str, Any]:
        """A team's discount, and with ``one_value`` the reward that it has in common."""
        keys: dict[str, Any] = {}
        if self.team.seats:
            return {"gamma": 0.99}
        if limit := self._envs.episode_limit:  # it looks two fifths of an episode ahead
            keys["gamma"] = round(min(max(1 - 2.5 / limit, 0.9), 0.99), 3)
        if one_value and self._shares_rewards:
            keys["env.common_reward"] = "mean"
        return keys

    @cached_property
    def _shares_rewards(self) -> bool:
        """Whether the agents are one side, whose rewards in random play differ and add up."""
        config, names = self._config, self.team.names
        if len(names) == 1 or len(sides_of(names)) > 1 or config.env.common_reward:
            return False
        if not config.has_env:
            return False
        paid = random_rewards(self._envs, config.env.id, config.env.kwargs, config.total_steps)
        rewards = np.concatenate([*paid])[:, np.isin(self._envs.team.names, names)]
        return bool(differ(rewards).any()) and not cancel(rewards, share=0.5)


def _is_large(frame_shape: tuple[int, ...] | None) -> bool:
    return frame_shape is not None and sorted(frame_shape)[-2] >= 64


def usual_algorithm(team: Team) -> tuple[str, str]:
    """A built-in's name, and what about the env it is chosen for."""
    if team.seats:
        return "ppo" if are_alike(team) else "ippo", "the env's agents take turns"
    if len(team) > 1:
        return "mappo", "the env has several agents"
    if _is_large(team.frame_shape):
        return "a2c", "the env has one agent that sees large frames"
    if not team.actions[0].continuous:
        return "dqn", "the env has one agent with discrete actions"
    return "sac", "the env has one agent with continuous actions"


def algorithm_for_data(task: Task, is_online: bool) -> tuple[str, str]:
    """As ``usual_algorithm``, for a run with data."""
    team = task.team
    if not task.has_logged_rewards:
        return "bc", "the data has no rewards"
    if not any(action.continuous for action in team.actions):
        return "iql" if len(team) > 1 else "dqn", "the data has rewards and discrete actions"
    if is_online:
        return "maddpg" if len(team) > 1 else "sac", "it is to go on from the data in the env"
    if any(action.choices for action in team.actions):
        return "bc", "the data has both continuous and discrete actions"
    return "td3bc", "the data has rewards and continuous actions"


def keys_by_rule(config: "Config", task: Task, written: Collection[str]) -> dict[str, Any]:
    """What each class's ``usual_keys`` gives, less the ``written`` keys. All keys are dotted.

    A subclass overrules its bases, whether by a rule or by a field with a default of its own.
    """
    chosen: dict[str, Any] = {}
    for base in reversed(type(config).__mro__):
        redefined = inspect.get_annotations(base)
        chosen = {k: v for k, v in chosen.items() if k.partition(".")[0] not in redefined}
        if rule := vars(base).get("usual_keys"):
            chosen |= rule(config, task)
    return {
        key: value
        for key, value in chosen.items()
        if not any(is_within(each, plain(key)) for each in written)
    }
