"""Passes large arrays between a learner and a job on the same machine through shared memory.

Encrypting a convolutional network and its frames costs more than all else in a round trip. The
memory is anonymous, only the same user can open it, and it is freed when both processes exit.
"""

import mmap
import os
import pickle
import secrets
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.cluster.buffers import taken_apart

_ALIGNMENT = 64


class SharedMemory:
    """Holds one value at a time. With no ``descriptor``, values pass through unchanged."""

    def __init__(self, descriptor: int | None = None, address: tuple[str, str] | None = None):
        self._descriptor, self.address = descriptor, address
        self._memory = np.empty(0, np.uint8)

    @classmethod
    def create(cls) -> "SharedMemory":
        if not hasattr(os, "memfd_create"):
            return cls()
        name = f"oarlock-{secrets.token_hex(16)}"
        descriptor = os.memfd_create(name)
        os.fchmod(descriptor, 0o600)
        return cls(descriptor, (f"/proc/{os.getpid()}/fd/{descriptor}", name))

    @classmethod
    def find(cls, address: tuple[str, str] | None) -> "SharedMemory":
        """Opens what another process has created, if that is on this machine."""
        try:
            if address and address[1] in str(Path(address[0]).readlink()):
                return cls(os.open(address[0], os.O_RDWR), address)
        except OSError:
            pass
        return cls()

    def put(self, value: Any) -> Any:
        if self._descriptor is None:
            return value
        packed, large = taken_apart(value)
        for place, buffer in zip(self._places(self._descriptor, packed.sizes), large, strict=True):
            place[:] = np.frombuffer(buffer, np.uint8)
        return packed

    def take(self, message: Any) -> Any:
        if self._descriptor is None:
            return message
        places = self._places(self._descriptor, message.sizes)
        return pickle.loads(message.pickled, buffers=[place.copy() for place in places])

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = self.address = None
        self._memory = np.empty(0, np.uint8)

    def _places(self, descriptor: int, sizes: list[int]) -> list[np.ndarray]:
        starts = [0, *accumulate(size + -size % _ALIGNMENT for size in sizes)]
        if (needed := starts.pop()) > self._memory.size:
            if needed > os.fstat(descriptor).st_size:
                os.ftruncate(descriptor, needed)
            self._memory = np.frombuffer(mmap.mmap(descriptor, needed), np.uint8)
        return [self._memory[at : at + size] for at, size in zip(starts, sizes, strict=True)]
