"""Wraps any batch of envs with frame stacking and a common reward."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from oarlock.backend.limits import require_memory
from oarlock.envs.batch import EnvBatch
from oarlock.envs.codec import Codec
from oarlock.envs.observations import MASK_KEY, Field, is_image
from oarlock.envs.steps import Observation, Step
from oarlock.errors import InputError


class ShapedBatch(EnvBatch):
    """Each agent sees its last ``frame_stack`` observations, the oldest first.

    With ``common_reward``, every agent learns from the "sum" or "mean" of all that is paid.
    """

    def __init__(self, envs: EnvBatch, frame_stack: int, common_reward: str | None) -> None:
        self.unwrapped, self.frame_stack, self.common_reward = envs, frame_stack, common_reward
        self.copies, self.frames_per_second = envs.copies, envs.frames_per_second
        self.codec, self.team, self.episode_limit = envs.codec, envs.team, envs.episode_limit
        self.is_batched, self.vector_size = envs.is_batched, envs.vector_size
        self.has_shaped_rewards = envs.has_shaped_rewards
        self.has_goals = envs.has_goals and frame_stack == 1
        if frame_stack > 1:
            size = 16 * envs.copies * frame_stack * envs.team.obs_size
            require_memory(size, f"Stacks of {frame_stack:,} observations", "env.frame_stack")
            self.codec, self._columns = stacked(envs.codec, frame_stack)
            self.team = self.codec.team
        self._frames = np.zeros(0)  # [copies, frame_stack, the env's own obs_size]
        self._alive: np.ndarray | None = None

    def reset(self, seed: int) -> Observation:
        obs = self.unwrapped.reset(seed)
        self._alive = obs.alive
        if self.frame_stack == 1:
            return obs
        self._frames = obs.values[:, None].repeat(self.frame_stack, axis=1)
        return self._showing(obs, self._frames)

    def step(self, action: np.ndarray) -> Step:
        step = self.unwrapped.step(action)
        if self.common_reward:
            common = step.reward.sum(axis=1, keepdims=True)
            if self.common_reward == "mean":  # over those that acted or were paid
                acted = np.ones(step.reward.shape, bool) if self._alive is None else self._alive
                common /= (acted | (step.reward != 0)).sum(axis=1, keepdims=True).clip(1)
            step = step._replace(reward=common.repeat(len(self.team), axis=1), score=step.points)
        if self.frame_stack > 1:
            frames = self._pushed(step.final)
            obs = final = self._showing(step.final, frames)
            if step.obs is not step.final:
                frames = self._pushed(step.obs)
                frames[step.ended] = step.obs.values[step.ended, None]
                obs = self._showing(step.obs, frames)
            self._frames, step = frames, step._replace(obs=obs, final=final)
        self._alive = step.obs.alive
        return step

    def render(self) -> np.ndarray:
        return self.unwrapped.render()

    def set_attributes(self, values: Mapping[str, float]) -> None:
        self.unwrapped.set_attributes(values)

    def measure_info(self, keys: Sequence[str]) -> None:
        self.unwrapped.measure_info(keys)

    def judge_goals(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.unwrapped.judge_goals(rows)

    def state_dict(self) -> dict[str, Any]:
        return {"envs": self.unwrapped.state_dict(), "frames": self._frames, "alive": self._alive}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.unwrapped.load_state_dict(state["envs"])
        self._frames, self._alive = state["frames"], state["alive"]

    def close(self) -> None:
        self.unwrapped.close()

    def _pushed(self, obs: Observation) -> np.ndarray:
        """The stacks with ``obs`` appended. An agent's stack is reset when it joins or leaves."""
        newest = obs.values[:, None]
        frames = np.concatenate([self._frames[:, 1:], newest], axis=1)
        for alive in (self._alive, obs.alive) if len(self.team) > 1 else (self._alive,):
            if alive is not None:
                stays = alive.repeat(self.unwrapped.team.obs_sizes, axis=1)
                frames = np.where(stays[:, None], frames, newest)
        return frames

    def _showing(self, obs: Observation, frames: np.ndarray) -> Observation:
        return obs._replace(values=frames.reshape(self.copies, -1).take(self._columns, axis=1))


def stacked(codec: Codec, count: int) -> tuple[Codec, np.ndarray]:
    """The stacked codec, and each of its columns' index into ``count`` concatenated rows."""
    rows = np.arange(count * codec.team.obs_size).reshape(count, -1)
    observations, columns = [], []
    for (space, _), layout in zip(codec.spaces.values(), codec._layouts, strict=True):
        stacks = [_stack_field(field, rows[:, field.columns]) for field in layout.fields]
        observations.append(_rebuilt(space, (leaf for leaf, _ in stacks), layout.has_mask))
        columns += [own.ravel() for _, own in stacks]
    return codec.changed(observations), np.concatenate(columns)


def _stack_field(field: Field, columns: np.ndarray) -> tuple[spaces.Space, np.ndarray]:
    """A stack has a new first axis, except that an image's channels are joined."""
    space: Any = field.space
    count = len(columns)
    if field.counts is not None:
        sizes, starts = ([x.reshape(field.shape)] * count for x in (field.counts, field.starts))
        return spaces.MultiDiscrete(np.array(sizes), start=np.array(starts)), columns
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary([count, *field.shape]), columns
    if not is_image(space):
        # Cast non-image uint8 to float32, or the stack could be mistaken for an image.
        dtype = np.float32 if space.dtype == np.uint8 else space.dtype
        low, high = (np.stack([bound] * count).astype(dtype) for bound in (space.low, space.high))
        return spaces.Box(low, high, dtype=dtype), columns
    shape = (1, *field.shape)[-3:]
    axis = 2 if shape[2] < shape[0] else 0  # the channels are the shorter end
    if count * shape[axis] >= shape[2 - axis]:
        raise InputError(
            f"env.frame_stack={count} would give {field.name}, shaped {field.shape}, more channels "
            "than it has pixels on a side. Stack fewer."
        )
    low, high = (np.concatenate([x.reshape(shape)] * count, axis) for x in (space.low, space.high))
    joined = np.concatenate(list(columns.reshape(count, *shape)), axis)
    return spaces.Box(low, high, dtype=space.dtype), joined


def _rebuilt(space: spaces.Space, leaves: Iterator[spaces.Space], has_mask: bool) -> spaces.Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict(
            [
                (key, part if has_mask and key == MASK_KEY else _rebuilt(part, leaves, False))
                for key, part in space.spaces.items()
            ]
        )
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_rebuilt(part, leaves, False) for part in space.spaces])
    return next(leaves)


def unshaped(envs: EnvBatch) -> EnvBatch:
    """The envs without their frame stack and common reward."""
    return envs.unwrapped if isinstance(envs, ShapedBatch) else envs
