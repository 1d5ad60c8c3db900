"""Buffers the steps of a batch of env copies until each sequence is complete."""

from collections import deque

import numpy as np

from oarlock.replay.n_step import Fields


class SequenceCutter:
    """Cuts sequences like ``SequenceReplayBuffer``, for batches that reach it interleaved."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._steps: deque[Fields] = deque(maxlen=length)
        self._held = np.zeros(1, np.int64)  # steps buffered per env copy

    def push(self, fields: Fields, ended: np.ndarray) -> list[Fields]:
        """Adds one step of every copy. Returns the sequences it completes, each [steps, ...]."""
        self._steps.append(fields)
        self._held = np.broadcast_to(self._held, ended.shape) + 1
        return self._release(ended | (self._held == self._length))

    def drain(self) -> list[Fields]:
        """Returns all unfinished sequences as they are, and clears them."""
        return self._release(self._held > 0)

    def _release(self, whole: np.ndarray) -> list[Fields]:
        sequences = []
        for copy in np.flatnonzero(whole):
            steps = list(self._steps)[-self._held[copy] :]
            given = {name: x for step in steps for name, x in step.items() if x is not None}
            sequence = {}
            for name, example in given.items():
                rows = (step.get(name) for step in steps)
                sequence[name] = np.array(
                    [np.ones_like(example[copy]) if x is None else x[copy] for x in rows]
                )
            sequences.append(sequence)
        self._held[whole] = 0
        return sequences
