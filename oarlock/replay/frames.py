"""Observation storage that splits images into frames and stores each frame once.

A frame is a ``bytes`` object, shared by every row that shows it, and freed with the last of them.
Frames are matched by content, so no order of steps, copies or episodes can give a wrong row.
"""

import copy
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from oarlock.envs import Team

FRAME_OVERHEAD = 96  # bytes: a Python object's header, and its share of the table
LARGE_PLANE = 1024  # pixels; from this size, a frame's overhead is negligible
_CONTENT, _ENDS, _CUTS = "frames.content", "frames.ends", "frames.cuts"


class Cut(NamedTuple):
    """Where one image lies in a joint observation row, and how it splits into frames."""

    start: int
    size: int
    frames: int
    interleaved: int  # channel count if channels-last with several frames; otherwise 1

    def split(self, rows: np.ndarray) -> np.ndarray:
        """[rows * frames, a frame's size]"""
        pixels = rows[:, self.start : self.start + self.size]
        pixels = pixels.reshape(len(rows), self.size // self.interleaved, self.interleaved)
        return pixels.transpose(0, 2, 1).reshape(-1, self.size // self.frames)

    def join(self, frames: np.ndarray, rows: np.ndarray) -> None:
        """Undoes ``split``, into ``rows``."""
        planes = frames.reshape(len(rows), self.interleaved, self.size // self.interleaved)
        for channel in range(self.interleaved):  # several times as fast as one transposed copy
            columns = slice(self.start + channel, self.start + self.size, self.interleaved)
            rows[:, columns] = planes[:, channel]


def cuts_of(team: "Team", stack: int) -> tuple[Cut, ...]:
    """Each image's Cut. It is ``stack`` frames joined along the channel axis.

    The channel axis is taken to be the shorter of the first and last axes.
    """
    cuts = []
    for image in team.images:
        shape, size = (1, *image.shape)[-3:], math.prod(image.shape)
        channels_last = shape[2] < shape[0]
        channels = shape[2] if channels_last else shape[0]
        frames = 1 if channels % stack else stack
        if not channels_last and size // channels >= LARGE_PLANE:
            frames = channels  # one frame per channel also catches an env's or wrapper's stacking
        start = team.obs_slices[image.agent].start + image.start
        cuts.append(Cut(start, size, frames, channels if channels_last and frames > 1 else 1))
    return tuple(cuts)


def bytes_per_step(team: "Team", stack: int) -> int:
    """Bytes for ``obs`` plus ``next_obs``, assuming each step adds one frame to each stack."""
    total = 2 * team.obs_size * team.obs_dtype.itemsize
    for image, cut in zip(team.images, cuts_of(team, stack), strict=True):
        total -= 2 * cut.size * team.obs_dtype.itemsize
        new = cut.size * (1 if image.is_bytes else 4) + cut.frames * FRAME_OVERHEAD
        total += new // (1 if cut.frames % stack else stack) + 2 * 8 * cut.frames
    return total


class FrameTable:
    """Deduplicates frames against those of the last ``reach`` to ``2 * reach`` rows."""

    def __init__(self, reach: int) -> None:
        self._reach, self._rows = reach, 0
        self._recent: dict[bytes, bytes] = {}
        self._older: dict[bytes, bytes] = {}

    def shared(self, frames: Iterable[bytes]) -> list[bytes]:
        recent, older = self._recent, self._older
        return [recent.get(x) or recent.setdefault(held := older.get(x, x), held) for x in frames]

    def count_rows(self, rows: int) -> None:
        self._rows += rows
        if self._rows >= self._reach:
            self._recent, self._older, self._rows = {}, self._recent, 0


class FrameRows:
    """Acts like a [rows, columns] array. Only whole rows can be read or written."""

    def __init__(
        self, shape: tuple[int, ...], dtype: Any, cuts: tuple[Cut, ...], table: FrameTable
    ) -> None:
        self.shape, self.dtype, self.cuts, self._table = shape, np.dtype(dtype), cuts, table
        is_other = np.ones(shape[1], bool)
        for cut in cuts:
            is_other[cut.start : cut.start + cut.size] = False
        self._other_columns = np.flatnonzero(is_other)
        self.others = np.zeros((shape[0], len(self._other_columns)), dtype)
        self.frames = np.empty((shape[0], sum(cut.frames for cut in cuts)), object)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, where: Any) -> np.ndarray:
        if isinstance(where, int | np.integer):
            return self[[where]][0]
        frames, first = self.frames[where], 0
        rows = np.empty((len(frames), self.shape[1]), self.dtype)
        rows[:, self._other_columns] = self.others[where]
        for cut in self.cuts:
            own = frames[:, first : first + cut.frames].ravel()
            cut.join(_decoded(own, cut.size // cut.frames), rows)
            first += cut.frames
        return rows

    def __setitem__(self, where: Any, rows: "np.ndarray | FrameRows") -> None:
        if isinstance(rows, FrameRows) and rows.cuts == self.cuts:
            frames, others = rows.frames, rows.others
        else:
            rows = np.asarray(rows, self.dtype)
            parts = [_encoded(cut.split(rows)).reshape(-1, cut.frames) for cut in self.cuts]
            frames, others = np.concatenate(parts, axis=1), rows[:, self._other_columns]
        self.frames[where] = _objects(self._table.shared(frames.flat)).reshape(frames.shape)
        self.others[where] = others
        self._table.count_rows(len(frames))

    def first(self, count: int) -> "FrameRows":
        """A view of the first ``count`` rows, without decoding their frames."""
        rows = copy.copy(self)
        rows.frames, rows.others = self.frames[:count], self.others[:count]
        return rows

    def take(self, indices: np.ndarray, _axis: int) -> np.ndarray:
        return self[indices]


def packed(fields: Mapping[str, Any], indices: np.ndarray) -> dict[str, np.ndarray]:
    """A copy of those rows as plain arrays, in which each frame still appears once."""
    arrays = {}
    numbers: dict[bytes, int] = {}
    for name, storage in fields.items():
        if isinstance(storage, FrameRows):
            frames = storage.frames[indices]
            own = [numbers.setdefault(frame, len(numbers)) for frame in frames.flat]
            arrays[f"{name}.frames"] = np.array(own, np.int32).reshape(frames.shape)
            arrays[f"{name}.others"] = storage.others[indices]
            arrays[_CUTS] = np.array(storage.cuts, np.int64)
        else:
            arrays[name] = storage.take(indices, 0)
    if _CUTS in arrays:
        arrays[_CONTENT] = np.frombuffer(b"".join(numbers), np.uint8)
        arrays[_ENDS] = np.cumsum([0, *map(len, numbers)], dtype=np.int64)
    return arrays


def unpacked(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Undoes ``packed``."""
    fields: dict[str, Any] = dict(arrays)
    if _CUTS not in fields:
        return fields
    cuts = tuple(Cut(*cut) for cut in fields.pop(_CUTS).tolist())
    pieces = np.split(fields.pop(_CONTENT), fields.pop(_ENDS)[1:-1])
    frames = _objects([piece.tobytes() for piece in pieces])
    for name in [key.removesuffix(".frames") for key in fields if key.endswith(".frames")]:
        others = fields.pop(f"{name}.others")
        shape = (len(others), others.shape[1] + sum(cut.size for cut in cuts))
        rows = fields[name] = FrameRows(shape, others.dtype, cuts, FrameTable(0))
        rows.frames, rows.others = frames[fields.pop(f"{name}.frames")], others
    return fields


def _objects(frames: list[bytes]) -> np.ndarray:
    return np.fromiter(frames, object, len(frames))


def _encoded(frames: np.ndarray) -> np.ndarray:
    """Each frame as ``bytes``: uint8 if that is lossless, otherwise float32."""
    if frames.dtype != np.float32:
        return _objects([frame.tobytes() for frame in frames])
    with np.errstate(invalid="ignore"):
        small = frames.astype(np.uint8)
    fits = (small == frames).all(axis=1).tolist()
    return _objects([(small if fit else frames)[at].tobytes() for at, fit in enumerate(fits)])


def _decoded(frames: np.ndarray, size: int) -> np.ndarray:
    """[frames, size]"""
    is_small = np.fromiter(map(len, frames), np.intp, len(frames)) == size
    small = np.frombuffer(b"".join(frames[is_small]), np.uint8).reshape(-1, size)
    if len(small) == len(frames):
        return small
    values = np.empty((len(frames), size), np.float32)
    values[is_small] = small
    values[~is_small] = np.frombuffer(b"".join(frames[~is_small]), np.float32).reshape(-1, size)
    return values
