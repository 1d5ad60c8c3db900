"""Andrychowicz et al. 2017, "Hindsight experience replay", with its "future" strategy."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from oarlock.envs import EnvBatch
from oarlock.envs.goals import goal_fields
from oarlock.envs.steps import concatenated
from oarlock.envs.values import warn_once
from oarlock.errors import InputError
from oarlock.state import Names, Stateful

Fields = dict[str, Any]  # arrays [rows, ...], or None for ones
LONGEST = 1000  # steps of an episode that wait to be relabelled


class Hindsight(Stateful):
    """Gives each step again ``goals`` times, each with a goal that its episode later achieved.

    Any part of a reward that ``compute_reward`` does not give, such as a cost of acting, is kept.
    """

    saved_fields: Names = ("episodes", "rng")
    setting_fields: Names = ("goals",)
    not_saved: Names = ("_envs",)

    def __init__(self, goals: int, seed: int | np.random.SeedSequence | None = None) -> None:
        self.goals, self.rng = goals, np.random.default_rng(seed)
        self.episodes: list[list[Fields]] = []  # the steps so far of each copy
        self._envs: EnvBatch | None = None

    def attach(self, envs: EnvBatch) -> None:
        if not envs.has_goals:
            raise InputError(
                "replay.hindsight needs a goal env, with no env.frame_stack: a lone agent whose "
                "Dict observation has achieved_goal and desired_goal, and a compute_reward method."
            )
        self._envs = envs

    def push(self, fields: Fields, ended: np.ndarray) -> Iterator[Fields]:
        """Takes a step of every copy, and gives the new rows of each episode that it ends."""
        self.episodes = self.episodes or [[] for _ in ended]
        for copy, steps in enumerate(self.episodes):
            steps.append({name: x[copy : copy + 1] for name, x in fields.items() if x is not None})
            if ended[copy] or len(steps) >= LONGEST:
                self.episodes[copy] = []
                yield from self._relabelled(steps)

    def drain(self) -> Iterator[Fields]:
        """The new rows of the episodes under way, which will not go on."""
        episodes, self.episodes = self.episodes, []
        for steps in filter(None, episodes):
            yield from self._relabelled(steps)

    def _relabelled(self, steps: list[Fields]) -> Iterator[Fields]:
        if self._envs is None or (goals := goal_fields(self._envs.codec)) is None:
            return  # a dry run has no env
        real = concatenated(steps)
        at = np.arange(len(steps)).repeat(self.goals)
        rows = {name: values[at] for name, values in real.items()}
        new_goals = real["next_obs"][self.rng.integers(at, len(steps)), goals.achieved.columns]
        for name in ("obs", "next_obs"):
            rows[name][:, goals.desired.columns] = new_goals

        pursued = real["next_obs"].copy()  # an env may show its next goal as one is reached
        pursued[:, goals.desired.columns] = real["obs"][:, goals.desired.columns]
        old_reward, old_end = self._envs.judge_goals(pursued)
        reward, end = self._envs.judge_goals(rows["next_obs"])
        rest = real["reward"][:, 0] - old_reward
        if (np.abs(rest) > 1e-4 * np.abs(old_reward)).sum() > max(len(steps) / 2, 2):
            warn_once(
                self,
                "The env's rewards are not those of its compute_reward. Hindsight takes the "
                "difference to be the same for every goal. If it is not, set replay.hindsight=0.",
            )
        rows["reward"] = (reward + rest[at])[:, None]
        rows["terminal"] = (end | (real["terminal"][:, 0] & ~old_end)[at])[:, None]
        if "next_mask" in rows:  # it allows nothing after a termination, which may now be none
            rows["next_mask"] |= real["terminal"][at]
        yield rows
