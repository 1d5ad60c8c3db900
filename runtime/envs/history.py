"""The actions of the episodes under way, from which an env with no saved state is rebuilt."""

import zlib
from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from oarlock.envs.batch import Observation
from oarlock.envs.codec import Codec
from oarlock.envs.values import warn_once

# An env that never ends must fill neither the memory nor the checkpoints.
MOST_STEPS = 100_000
MOST_BYTES = 32 * 2**20


class History:
    def __init__(self, copies: int) -> None:
        self._actions: deque[np.ndarray] = deque()  # each packed, [copies, width]
        self._steps = 0
        self._starts = [0] * copies  # the step at which each copy's episode began
        self._room = 0  # in steps

    def add(self, packed: np.ndarray, ended: Sequence[int]) -> None:
        actions = self._actions
        actions.append(packed)
        self._steps += 1
        if len(actions) > self._room:
            self._room = min(MOST_STEPS, MOST_BYTES // packed.nbytes)
            if len(actions) > self._room:
                actions.popleft()
        if ended:
            for copy in ended:
                self._starts[copy] = self._steps
            for _ in range(len(actions) - (self._steps - min(self._starts))):
                actions.popleft()

    def length(self, copy: int) -> int:
        return self._steps - self._starts[copy]

    def episode(self, copy: int) -> list[np.ndarray]:
        first = len(self._actions) - self.length(copy)
        return [packed[copy] for packed in islice(self._actions, first, None)]

    def state_dict(self, name: str) -> dict[str, Any]:
        lengths = self._steps - np.array(self._starts)
        if lengths.max() > len(self._actions):
            reason = f"an episode of over {self._room:,} steps is too long to play again."
            warn_once(
                self,
                f"Env {name}: {reason} Until it ends, resuming from a checkpoint starts new "
                "episodes, and so is not exact. env.time_limit cuts episodes short.",
            )
            raise TypeError(reason)
        actions = np.array(self._actions)
        if actions.dtype.kind == "i" and actions.min() >= 0:
            actions = actions.astype(np.min_scalar_type(actions.max()))
        return {"actions": actions, "lengths": lengths}

    def load_state_dict(self, state: dict[str, Any], codec: Codec) -> None:
        actions = state["actions"]
        if actions.shape[2:] == (codec.team.action_size,):  # a score for each choice, or no choices
            actions = map(codec.pack, actions)
        self._actions = deque(actions)
        self._steps, self._starts = 0, (-state["lengths"]).tolist()


def digest(obs: Observation, copy: int) -> int:
    return zlib.crc32(obs.values[copy].tobytes())
