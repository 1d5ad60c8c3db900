"""Defaults that follow from the env and the run's length. docs/defaults.md states each rule."""

import inspect
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.config.names import is_within, plain
from oarlock.envs import EnvBatch, Team
from oarlock.envs.sides import sides_of
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.joint_policy import at_random

if TYPE_CHECKING:
    from oarlock.config.schema import Config

PROBE_STEPS = 200


@dataclass
class Task:
    """What a rule may know of an env. ``team`` has the agents that learn."""

    team: Team
    _envs: EnvBatch
    #: False if a second copy cannot be made, or shares state with the first.
    allows_copies: bool = True

    @property
    def is_batched(self) -> bool:
        """Whether many copies step in about the time of one."""
        return self._envs.is_batched

    @property
    def has_large_frames(self) -> bool:
        """Whether a lone agent sees only a picture of 64x64 or more, as on Atari."""
        return _is_large(self.team.frame_shape)

    def team_keys(self, one_value: bool) -> dict[str, Any]:
        """A team's discount, and with ``one_value`` the reward that it has in common."""
        keys: dict[str, Any] = {}
        if limit := self._envs.episode_limit:  # it looks two fifths of an episode ahead
            keys["gamma"] = round(min(max(1 - 2.5 / limit, 0.9), 0.99), 3)
        if one_value and len(self.team) > 1 and not self.is_contest:
            keys["env.common_reward"] = "mean"
        return keys

    @cached_property
    def is_contest(self) -> bool:
        """Whether the agents are on several sides, or their rewards cancel in random play."""
        envs = self._envs
        if len(self.team) == 1 or len(sides_of(self.team.names)) > 1:
            return len(self.team) > 1
        act, obs, rewards = at_random(envs.team, 0), envs.reset(0), []
        for _ in range(PROBE_STEPS):
            step = envs.step(act(mask_absent(envs.team, obs)))
            obs = step.obs
            rewards.append(step.reward[:, np.isin(envs.team.names, self.team.names)])
        paid = np.concatenate(rewards, dtype=np.float64)
        return bool(paid.sum(axis=1).var() < 0.5 * paid.var(axis=0).sum())


def _is_large(frame_shape: tuple[int, ...] | None) -> bool:
    return frame_shape is not None and sorted(frame_shape)[-2] >= 64


def usual_algorithm(team: Team) -> tuple[str, str]:
    """A built-in's name, and what about the env it is chosen for."""
    if len(team) > 1:
        return "mappo", "several agents"
    if _is_large(team.frame_shape):
        return "a2c", "one agent that sees large frames"
    if not team.actions[0].continuous:
        return "dqn", "one agent with discrete actions"
    return "sac", "one agent with continuous actions"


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
