"""Passes large arrays between a learner and a job on the same machine through shared memory.

Encrypting a convolutional network and its frames costs more than all else in a round trip. The
memory has no name, only its owner can open it, and it goes when both processes do.
"""

import mmap
import os
import pickle
import secrets
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_SMALL_BYTES = 4096  # smaller arrays travel in the message
_ALIGNMENT = 64


class SharedValue(NamedTuple):
    """Travels through xparl in place of a value whose large arrays wait in shared memory."""

    pickled: bytes
    sizes: list[int]


class SharedMemory:
    """Holds one value at a time. With no ``descriptor``, values travel whole."""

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
        large: list[memoryview] = []

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _SMALL_BYTES:
                return True
            large.append(buffer.raw())
            return False

        pickled = pickle.dumps(value, 5, buffer_callback=is_small)
        sizes = [buffer.nbytes for buffer in large]
        for place, buffer in zip(self._places(self._descriptor, sizes), large, strict=True):
            place[:] = np.frombuffer(buffer, np.uint8)
        return SharedValue(pickled, sizes)

    def take(self, message: Any, copy: bool = True) -> Any:
        """Without ``copy``, large arrays are views that the next ``put`` overwrites."""
        if self._descriptor is None:
            return message
        places = self._places(self._descriptor, message.sizes)
        return pickle.loads(message.pickled, buffers=[p.copy() if copy else p for p in places])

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
