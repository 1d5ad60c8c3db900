"""Wraps stdout and stderr so that a closed pipe or a full disk cannot crash a command."""

import io
import os
import sys
from pathlib import Path
from typing import Any


class Lenient:
    """A text stream that drops what it cannot write, and keeps the ``failure``."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except OSError as error:
            self.failure = error
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            self.failure = error

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def make_lenient() -> Lenient:
    """Replaces both streams for the life of the process, and gives standard output."""
    # Fill any closed descriptor 0-2. Otherwise the next file opened would take that number and
    # receive the stream's output.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    output, errors = (Lenient(_usable(stream)) for stream in (sys.stdout, sys.stderr))
    sys.stdout, sys.stderr = output, errors
    return output


def _usable(stream: Any) -> Any:
    stream = stream or Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115
    # Only UTF-8 with surrogateescape can write every name, a file's raw bytes included.
    if isinstance(stream, io.TextIOWrapper) and (
        stream.errors == "strict" or stream.encoding != "utf-8"
    ):
        stream.reconfigure(errors="backslashreplace")  # Windows pipes use a legacy code page
    return stream
