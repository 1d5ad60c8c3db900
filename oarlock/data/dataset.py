"""A checked log, from which batches are drawn with the fields that a replay gives."""

from collections.abc import Sequence

import numpy as np

from oarlock.config import Config
from oarlock.data.checks import CELLS_AT_ONCE, CheckedLog
from oarlock.data.episodes import held_out, terminals_and_ends
from oarlock.data.layout import Layout
from oarlock.data.log import Log, listed
from oarlock.envs import Observation
from oarlock.envs.codec import Codec
from oarlock.envs.shaping import stacked
from oarlock.errors import InputError

Rows = dict[str, np.ndarray]
HELD_OUT = 0.1  # the share, by default, of a run with no env


def _require_named_actions(names: Sequence[str], layout: Layout) -> None:
    if (layout.choices != len(names)).any() or layout.low.any():
        raise InputError(
            f"data.action_names has {len(names)} names, so each action must be a "
            f"Discrete({len(names)}), which counts from 0. Otherwise, log the actions as numbers."
        )


class Dataset:
    """``codec`` is the env's own, before ``env.frame_stack``.

    The numbers stay as they were read, and each batch is encoded as it is drawn, so the data is in
    memory once. ``training`` and ``held_out`` are the indices of the rows.
    """

    def __init__(self, log: Log, codec: Codec, config: Config) -> None:
        self.team, self._common_reward = codec.team, config.env.common_reward
        self._seen, self._done = Layout.of_observations(codec), Layout.of_actions(codec)
        if names := config.data.action_names:
            _require_named_actions(names, self._done)
        checked = CheckedLog(log, codec.team)
        self._alive = checked.alive
        obs, action = map(checked.in_space, ("observations", "actions"), (self._seen, self._done))
        assert obs is not None and action is not None
        self._obs, self._action = obs, action
        self._masks, self._next_masks = map(checked.masks, ("action_masks", "next_action_masks"))
        self._is_choice = self.team.choice_columns
        self._terminal, ends = terminals_and_ends(checked, config)
        self._goes_on = ~ends  # whether the next row is this row's next step
        self._padding = np.broadcast_to(False, len(log)) if log.padding is None else log.padding
        self._require_allowed_actions(log)

        self._reward = self._next_obs = None
        usable = ~self._padding
        if config.needs_rewards:
            self._reward = self._rewards(checked)
            self._next_obs = checked.in_space("next_observations", self._seen)
            if self._next_obs is None:  # a step that was cut short then leads nowhere
                absent = False if self._alive is None else ~self._alive
                usable &= self._goes_on | (self._terminal | absent).all(axis=1)
        self._stack, later = config.env.frame_stack, self._next_obs
        if self._stack > 1 and not config.needs_rewards:
            later = checked.in_space("next_observations", self._seen)
        if later is not None:
            self._break_where_rows_do_not_follow(later)
        self._starts = np.append(0, np.flatnonzero(~self._goes_on) + 1)
        self._stacked_columns = stacked(codec, self._stack)[1] if self._stack > 1 else None

        self.logged_return = self._mean_return(ends)
        share = config.data.held_out or (0 if config.has_env else HELD_OUT)
        apart, indices = held_out(ends, share), np.arange(len(log), dtype=np.int32)
        self.training, self.held_out = indices[usable & ~apart], indices[apart & ~self._padding]
        if not len(self.training):
            raise InputError(
                f"{log.name} has no step to learn from: none of its {len(log)} rows is followed by "
                "another of its episode, and not held out."
            )

    @property
    def has_masks(self) -> bool:
        return self._masks is not None

    def sample(self, count: int, rng: np.random.Generator, next_actions: bool = False) -> Rows:
        """Training rows, drawn with replacement."""
        drawn = (rng.random(count) * len(self.training)).astype(np.intp)
        return self.rows(self.training[drawn], next_actions)

    def rows(self, at: np.ndarray, next_actions: bool = False) -> Rows:
        """With ``next_actions``: also ``next_action``, and where that is known, ``has_next``."""
        obs, action = self.observed(at), self.actions(at)
        rows = {"obs": obs.values, "action": action, "alive": obs.alive, "mask": obs.mask}
        if self._reward is not None:
            goes_on = self._goes_on[at]
            is_last = self._padding[np.minimum(at + 1, len(self._padding) - 1)]
            after, terminal = at + (goes_on | is_last), self._terminal[at]
            led_to = self._led_to(at, after)
            if obs.alive is not None and led_to.alive is not None:
                terminal = terminal | (obs.alive & ~led_to.alive)
            rows |= {"reward": self._paid(at), "terminal": terminal}
            rows |= {"next_obs": led_to.values, "next_mask": led_to.mask}
            if next_actions:
                rows["next_action"] = self.actions(after)
                rows["has_next"] = (goes_on & ~self._padding[after])[:, None]
        return {name: values for name, values in rows.items() if values is not None}

    def observed(self, at: np.ndarray) -> Observation:
        masks = None if self._masks is None else self._masks[at]
        alive = None if self._alive is None else self._alive[at]
        return self._observation(self._frames(at), alive, masks)

    def actions(self, at: np.ndarray) -> np.ndarray:
        rows = self._done.rows(self._action.take(at, 0))
        return rows if self._alive is None else rows * self._present(self._alive[at])

    def add_late_rewards(self, gamma: float) -> None:
        """Moves what an absent agent was paid to its last action, as ``ReplayLearner`` does."""
        if self._alive is None or self._reward is None or self._common_reward:
            return
        self._reward = reward = self._reward.copy()
        for agent, alive in enumerate(self._alive.T):
            late, acted = np.flatnonzero(~alive & (reward[:, agent] != 0)), np.flatnonzero(alive)
            last = np.append(-1, acted)[np.searchsorted(acted, late)]
            late, last = (x[last >= self._start_of(late)] for x in (late, last))
            np.add.at(reward[:, agent], last, reward[late, agent] * gamma ** (late - last))
            reward[~alive, agent] = 0

    def _led_to(self, at: np.ndarray, after: np.ndarray) -> Observation:
        goes_on, alive, masks = (after > at)[:, None], None, None
        if self._alive is not None:
            alive = np.where(goes_on, self._alive[after], self._alive[at])
        if self._next_masks is not None:
            masks = self._next_masks[at]
        elif self._masks is not None:
            masks = self._masks[after] | ~goes_on
        if self._next_obs is None:
            return self._observation(self._frames(after), alive, masks)
        newest = self._seen.rows(self._next_obs.take(at, 0))
        return self._observation([*self._frames(at, 1), newest], alive, masks)

    def _frames(self, at: np.ndarray, skipped: int = 0) -> list[np.ndarray]:
        """Each row's stack, less the ``skipped`` oldest. An episode's first frame is repeated."""
        first = self._start_of(at) if self._stack > 1 else at
        ages = reversed(range(self._stack - skipped))
        return [self._seen.rows(self._obs.take(np.maximum(at - age, first), 0)) for age in ages]

    def _start_of(self, at: np.ndarray) -> np.ndarray:
        return self._starts[np.searchsorted(self._starts, at, "right") - 1]

    def _observation(
        self, frames: list[np.ndarray], alive: np.ndarray | None, masks: np.ndarray | None
    ) -> Observation:
        mask = None
        if masks is not None:
            mask = np.ones((len(masks), self.team.action_size), bool)
            mask[:, self._is_choice] = masks
        if alive is not None:
            frames = [each * alive.repeat(self.team.obs_sizes, axis=1) for each in frames]
            mask = self._present(alive) if mask is None else mask & self._present(alive)
        if self._stacked_columns is None:
            return Observation(frames[0], alive, mask)
        return Observation(np.hstack(frames).take(self._stacked_columns, axis=1), alive, mask)

    def _present(self, alive: np.ndarray) -> np.ndarray:
        return alive.repeat(self.team.action_sizes, axis=1)

    def _paid(self, at: np.ndarray) -> np.ndarray:
        assert self._reward is not None
        reward = self._reward[at]
        if not self._common_reward:
            return reward
        common = reward.sum(axis=1, keepdims=True)
        if self._common_reward == "mean":  # over those that acted or were paid
            acted = np.ones(reward.shape, bool) if self._alive is None else self._alive[at]
            common /= (acted | (reward != 0)).sum(axis=1, keepdims=True).clip(1)
        return common.repeat(len(self.team), axis=1)

    @staticmethod
    def _rewards(checked: CheckedLog) -> np.ndarray:
        if (rewards := checked.rewards()) is None:
            used = [name for own in checked.log.fields.values() for name in own.names]
            raise InputError(
                f"{checked.log.name} has no column of rewards beside {listed(used)}. Name yours as "
                "data.rewards, or use bc, which needs none."
            )
        return rewards

    def _mean_return(self, ends: np.ndarray) -> float | None:
        """Of the whole episodes, as a mean over agents. None if there are none, or no rewards."""
        if self._padding.any():  # each episode has one such row
            stops = np.flatnonzero(self._padding)
        else:  # the log may stop in the middle of its last episode
            stops = np.flatnonzero(ends)[: None if self._terminal[-1].all() else -1]
        if self._reward is None or not len(stops):
            return None
        paid = np.where(self._padding, 0, self._reward.mean(axis=1))[: stops[-1] + 1]
        return float(paid.sum(dtype=np.float64) / len(stops))

    def _chunks(self, width: int) -> list[range]:
        step, rows = max(CELLS_AT_ONCE // width, 1), len(self._obs)
        return [range(first, min(first + step, rows)) for first in range(0, rows, step)]

    def _break_where_rows_do_not_follow(self, next_obs: np.ndarray) -> None:
        """Rows with next observations may be in any order."""
        if self._alive is not None:  # a leaver's last observation is in no later row
            return
        for chunk in self._chunks(self._obs.shape[1]):
            at = np.array(chunk)
            after = at + self._goes_on[at]
            self._goes_on[at] &= (next_obs[at] == self._obs[after]).all(axis=1)

    def _require_allowed_actions(self, log: Log) -> None:
        if self._masks is None:
            return
        for chunk in self._chunks(self.team.action_size):
            at = np.array(chunk)
            taken = self.actions(at)[:, self._is_choice] > 0
            for row in at[(taken & ~self._masks[at]).any(axis=1) & ~self._padding[at]][:1]:
                raise log.fault(row, listed(log.fields["actions"].names), "its mask forbids that")
