"""The actions of the episodes under way, from which an env with no saved state is rebuilt."""

import zlib
from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from oarlock.envs.codec import Codec
from oarlock.envs.steps import Observation
from oarlock.envs.values import warn_once

# An env that never ends must fill neither the memory nor the checkpoints.
MOST_STEPS = 100_000
MOST_BYTES = 32 * 2**20


class History:
    """Recent actions. At each step, the owner appends to ``actions`` and increments ``steps``."""

    def __init__(self, copies: int, codec: Codec) -> None:
        self._codec = codec
        row = codec.pack(np.zeros((1, codec.team.action_size), np.float32))
        self._room = min(MOST_STEPS, MOST_BYTES // (copies * row.nbytes))  # in steps
        self.actions: deque[np.ndarray] = deque(maxlen=self._room)  # each packed, [copies, width]
        self.steps = 0
        self._starts = [0] * copies  # the step at which each copy's episode began

    def end(self, copies: Sequence[int]) -> None:
        """Marks these copies' episodes as ended, and drops actions that are no longer needed."""
        for copy in copies:
            self._starts[copy] = self.steps
        for _ in range(len(self.actions) - (self.steps - min(self._starts))):
            self.actions.popleft()

    def length(self, copy: int) -> int:
        return self.steps - self._starts[copy]

    def episode(self, copy: int) -> list[np.ndarray]:
        first = len(self.actions) - self.length(copy)
        return [packed[copy] for packed in islice(self.actions, first, None)]

    def state_dict(self, name: str) -> dict[str, Any]:
        lengths = self.steps - np.array(self._starts)
        if lengths.max() > len(self.actions):
            reason = f"an episode of over {self._room:,} steps is too long to play again."
            warn_once(
                self,
                f"Env {name}: {reason} Until it ends, resuming from a checkpoint starts new "
                "episodes, and so is not exact. env.time_limit cuts episodes short.",
            )
            raise TypeError(reason)
        actions = np.array(self.actions)
        if actions.dtype.kind == "i" and actions.min() >= 0:
            actions = actions.astype(np.min_scalar_type(actions.max()))
        return {"actions": actions, "lengths": lengths}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        actions, codec = state["actions"], self._codec
        if actions.shape[2:] == (codec.team.action_size,):  # unpacked, or all continuous
            actions = map(codec.pack, actions)
        self.actions = deque(actions, max(self._room, len(state["actions"])))
        self.steps, self._starts = 0, (-state["lengths"]).tolist()


def digest(obs: Observation, copy: int) -> int:
    return zlib.crc32(obs.values[copy].tobytes())
