"""Lossless compression of a worker's stacked images: each frame is sent once, as bytes.

Both ends keep the last observation. Each stack is compared with it, so a frame is omitted only if
the receiver already has it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.cluster.patches import change, patched
from oarlock.envs import Observation, Team
from oarlock.replay.frames import Cut, cuts_of
from oarlock.sampling.experience import Experience


class _Image(NamedTuple):
    """How one stacked image differs from the previous observation's."""

    newest: Any  # the frames this step added, or a Patch against those sent last
    afresh: np.ndarray  # env copies whose stack does not continue the previous one
    older: np.ndarray  # the older frames of those copies


class Frames:
    """One end of one job's link: the job calls ``pack``, and the learner ``unpack``, in order."""

    def __init__(self, team: Team, stack: int) -> None:
        self._team, self._cuts = team, cuts_of(team, stack)
        # Frames that each step replaces, per image. With no frame stack of ours, assume one: the
        # env may stack frames itself.
        self._shifts = [
            cut.frames // stack if stack > 1 and not cut.frames % stack else 1 for cut in self._cuts
        ]
        is_other = np.ones(team.obs_size, bool)
        for cut in self._cuts:
            is_other[cut.start : cut.start + cut.size] = False
        self._others = np.flatnonzero(is_other)
        self._last: np.ndarray | None = None
        self._newest: dict[Cut, np.ndarray] = {}

    def pack(self, rollout: Sequence[Experience]) -> list[Experience]:
        """Replaces each observation's values by a delta, or None if equal to the previous."""
        return self._walk(rollout, self._changes)

    def unpack(self, rollout: list[Experience]) -> list[Experience]:
        return self._walk(rollout, self._values)

    def _walk(
        self, rollout: Sequence[Experience], convert: Callable[[Any, Any], tuple[Any, np.ndarray]]
    ) -> list[Experience]:
        """Converts each observation, in order.

        ``convert(values, previous full values)`` returns (converted values, full values).
        """

        def after(obs: Observation, before: Any) -> tuple[Observation, np.ndarray]:
            values, true = convert(obs.values, before)
            return Observation(values, obs.alive, obs.mask, state=obs.state), true

        if not self._cuts:
            return [*rollout]  # a planned rollout holds its env, which cannot be sent
        converted = []
        for obs, action, step, notes in rollout:
            obs, self._last = after(obs, self._last)
            final, seen = after(step.final, self._last)
            following, self._last = after(step.obs, self._last if step.ended.any() else seen)
            converted.append(
                Experience(obs, action, step._replace(obs=following, final=final), notes)
            )
        return converted

    def _changes(self, values: np.ndarray, before: np.ndarray | None) -> tuple[Any, np.ndarray]:
        # Compare row by row: observations that differ usually do so in the first row.
        if before is not None and (values is before or all(map(np.array_equal, values, before))):
            return None, values
        images = []
        for cut, shift in zip(self._cuts, self._shifts, strict=True):
            frames, kept = _stacks(cut, values), cut.frames - shift
            follows = np.zeros(len(values), bool)
            if before is not None:
                follows = (frames[:, :kept] == _stacks(cut, before)[:, shift:]).all(axis=(1, 2, 3))
            afresh = np.flatnonzero(~follows)
            newest, sent = _small(frames[:, kept:]), self._newest.get(cut)
            images.append(_Image(change(newest, sent), afresh, _small(frames[afresh, :kept])))
            self._newest[cut] = newest
        return (values[:, self._others], images), values

    def _values(self, packed: Any, before: Any) -> tuple[np.ndarray, np.ndarray]:
        if packed is None:
            return before, before
        others, images = packed
        values = np.empty((len(others), self._team.obs_size), others.dtype)
        values[:, self._others] = others
        for cut, shift, image in zip(self._cuts, self._shifts, images, strict=True):
            frames, kept = _stacks(cut, values), cut.frames - shift
            if before is not None:
                frames[:, :kept] = _stacks(cut, before)[:, shift:]
            frames[:, kept:] = self._newest[cut] = patched(self._newest.get(cut), image.newest)
            frames[image.afresh, :kept] = image.older
        return values, values


def _stacks(cut: Cut, rows: np.ndarray) -> np.ndarray:
    """A view of one image: [copies, frames, a frame's channels if they are interleaved, pixels]."""
    pixels = rows[:, cut.start : cut.start + cut.size]
    if cut.interleaved == 1:
        return pixels.reshape(len(rows), cut.frames, 1, -1)
    return pixels.reshape(len(rows), -1, cut.frames, cut.interleaved // cut.frames).transpose(
        0, 2, 3, 1
    )


def _small(frames: np.ndarray) -> np.ndarray:
    """A contiguous array, as uint8 if that is lossless.

    Pixels arrive as float32 when the observation also has other parts.
    """
    with np.errstate(invalid="ignore"):
        small = np.ascontiguousarray(frames, np.uint8)
    return small if frames.dtype == np.uint8 or (small == frames).all() else frames.copy()
