"""The actions of the episodes under way, from which an env with no saved state is rebuilt."""

import zlib
from collections import deque
from typing import Any

import numpy as np

from oarlock.envs.batch import Observation

LONGEST = 100_000  # steps: an env that never ends must not fill the memory


class History:
    def __init__(self, copies: int) -> None:
        self._actions: deque[np.ndarray] = deque(maxlen=LONGEST)  # each [copies, action_size]
        self._lengths = np.zeros(copies, np.int64)

    def add(self, action: np.ndarray, ended: np.ndarray) -> None:
        self._actions.append(action.copy())
        self._lengths += 1
        if np.count_nonzero(ended):
            self._lengths[ended] = 0
            for _ in range(len(self._actions) - self._lengths.max()):
                self._actions.popleft()

    def episode(self, copy: int) -> list[np.ndarray]:
        first = len(self._actions) - self._lengths[copy]
        return [action[copy] for action in list(self._actions)[first:]]

    def state_dict(self) -> dict[str, Any]:
        if self._lengths.max() > LONGEST:
            raise TypeError(f"an episode of over {LONGEST:,} steps is too long to play again.")
        return {"actions": np.array(self._actions), "lengths": self._lengths}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._actions, self._lengths = deque(state["actions"], LONGEST), state["lengths"].copy()


def digest(obs: Observation, copy: int) -> int:
    return zlib.crc32(obs.values[copy].tobytes())
