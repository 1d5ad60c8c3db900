"""Writes a replay's rows to disk as they come, so that a checkpoint has few left to write."""

from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from oarlock.replay import ReplayBuffer
from oarlock.runs import storage

SEGMENT_BYTES = 2**24  # the most that is written, or held twice in memory, at a time


class Segment(NamedTuple):
    """Replay rows [first, stop), indexed from the first row ever added.

    A segment holds every frame that its rows refer to, so it can be read, or lost, on its own.
    """

    first: int
    stop: int
    crc32: int

    @property
    def name(self) -> str:
        return f"rows-{self.first:012d}-{self.crc32:08x}.safetensors"


class Journal:
    """Saves the replay as ``segments``, shared by checkpoints. The newest rows may be unwritten."""

    def __init__(self, folder: Path, replay: ReplayBuffer | None = None) -> None:
        self.folder, self.replay = folder, replay
        self.segments: list[Segment] = []
        self._written, self._segment_rows = 0, 0
        self._thread = ThreadPoolExecutor(1, "oarlock-journal")
        self._writing: Future[Segment] | None = None

    @contextmanager
    def rows_left_out(self) -> Iterator[None]:
        """In this block, the replay's ``state_dict`` omits its rows. The segments hold them."""
        if self.replay is not None:
            self.replay._saves_rows = False
        try:
            yield
        finally:
            if self.replay is not None:
                self.replay._saves_rows = True

    def is_behind(self) -> bool:
        """Whether there are enough unwritten rows to fill a segment."""
        return len(self._next_rows()) >= self._segment_rows > 0

    def write_next(self) -> None:
        """Starts on one segment, in another thread: training need not wait for the disk."""
        assert self.replay is not None
        self.wait()
        span = self._next_rows()
        rows = self.replay._rows_between(span.start, span.stop)
        self._writing = self._thread.submit(self._write, span, rows)
        self._written = span.stop

    def write_all(self) -> None:
        while self._next_rows():
            self.write_next()
        self.wait()

    def wait(self) -> None:
        """Waits until the segment being written is on disk. Re-raises any write error."""
        if self._writing and self.replay is not None:
            segment, self._writing = self._writing.result(), None
            oldest = self.replay.added - len(self.replay)
            self.segments = [*(each for each in self.segments if each.stop > oldest), segment]

    def close(self) -> None:
        self._thread.shutdown()

    def _next_rows(self) -> range:
        replay = self.replay
        if replay is None or not replay.added:
            return range(0)
        if not self._segment_rows:
            self._segment_rows = max(1, SEGMENT_BYTES // replay._row_bytes())
        first = max(self._written, replay.added - len(replay))
        return range(first, min(replay.added, first + self._segment_rows))

    def _write(self, span: range, rows: dict[str, Any]) -> Segment:
        segment = Segment(span.start, span.stop, storage.checksum(rows))
        self.folder.mkdir(parents=True, exist_ok=True)
        storage.write_arrays(self.folder / segment.name, rows, segment.crc32)
        return segment

    def check(self, segments: list[Any]) -> None:
        """Raises if any segment is damaged."""
        for _ in self._read(segments):
            pass

    def refill(self, segments: list[Any]) -> None:
        """Restores the rows of a replay whose other state is already loaded."""
        for segment, rows in self._read(segments):
            assert self.replay is not None
            self.replay._put_back(segment.first, rows)
            self.segments.append(segment)
            self._written = segment.stop

    def salvage(self, segments: list[Any]) -> None:
        """Adds the intact segments' rows to an empty replay, as if they were new."""
        for segment in segments:
            with suppress(storage.DamagedError):
                for _, rows in self._read([segment]):
                    assert self.replay is not None
                    self.replay._add_again(rows)

    def prune(self, needed: Collection[Segment]) -> None:
        self.wait()
        names = {segment.name for segment in (*needed, *self.segments)}
        for path in self.folder.glob("*rows-*"):
            if path.name not in names:
                with suppress(OSError):  # if open on Windows, a later prune removes it
                    path.unlink()

    def _read(self, segments: list[Any]) -> Iterator[tuple[Segment, dict[str, Any]]]:
        for segment in map(Segment._make, segments):
            yield segment, storage.read_arrays(self.folder / segment.name, segment.crc32)
