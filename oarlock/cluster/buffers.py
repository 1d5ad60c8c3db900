"""Sends large arrays outside the pickle, because xparl would copy them several times."""

import copyreg
import io
import pickle
from typing import Any, NamedTuple

import numpy as np

_SMALL_BYTES = 4096  # smaller arrays travel in the pickle
# Small enough to stay in cache during encryption. One piece is decrypted while the next is
# encrypted.
_PIECE_BYTES = 2**19
_MARK = b"[ATTACHED]"


class Pickled(NamedTuple):
    """A pickle without its large arrays, which are sent separately, and their sizes in bytes."""

    pickled: bytes
    sizes: list[int]


def _reduced(array: np.ndarray) -> Any:
    """Pickles small arrays twice as fast as NumPy does. A rollout has hundreds of them."""
    if array.nbytes >= _SMALL_BYTES or array.dtype.hasobject:
        return array.__reduce_ex__(5)
    return np.ndarray, (array.shape, array.dtype, bytearray(array.tobytes()))


def taken_apart(value: Any) -> tuple[Pickled, list[memoryview]]:
    """The pickled value, and views of the large arrays."""
    buffers: list[pickle.PickleBuffer] = []
    pickler = pickle.Pickler(pickled := io.BytesIO(), 5, buffer_callback=buffers.append)
    pickler.dispatch_table = {**copyreg.dispatch_table, np.ndarray: _reduced}
    pickler.dump(value)
    large = [buffer.raw() for buffer in buffers]
    return Pickled(pickled.getvalue(), [buffer.nbytes for buffer in large]), large


class Attachments:
    """Wraps a job's RPC socket. Arrays passed to ``put`` are attached to the next message.

    They are extra ZeroMQ frames of that message, so the same key authenticates and encrypts them.
    """

    of_this_job: "Attachments | None" = None  # None on a stock xparl cluster

    def __init__(self, socket: Any) -> None:
        self.socket = socket
        self._pieces: list[memoryview] = []
        self._received: list[Any] = []

    def put(self, value: Any) -> Pickled:
        """Queues the value's large arrays for sending. They are not copied: do not modify them."""
        packed, large = taken_apart(value)
        self._pieces = [
            x[at : at + _PIECE_BYTES] for x in large for at in range(0, len(x), _PIECE_BYTES)
        ]
        return packed

    def take(self, packed: Pickled) -> Any:
        pieces, self._received = iter(self._received), []
        buffers = [np.empty(size, np.uint8) for size in packed.sizes]
        for buffer in buffers:
            for at in range(0, len(buffer), _PIECE_BYTES):
                buffer[at : at + _PIECE_BYTES] = np.frombuffer(next(pieces), np.uint8)
        return pickle.loads(packed.pickled, buffers=buffers)

    def send_multipart(self, frames: list[bytes]) -> None:
        pieces, self._pieces = self._pieces, []
        self.socket.send_multipart([*frames, _MARK, *pieces] if pieces else frames, copy=False)

    def recv_multipart(self) -> list[bytes]:
        frames = [self.socket.recv()]
        while self.socket.rcvmore:
            if (frame := self.socket.recv()) == _MARK:
                self._received = self.socket.recv_multipart(copy=False)
                break
            frames.append(frame)
        return frames
