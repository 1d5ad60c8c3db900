"""Progress is shown if it can be, and never ends a run."""

import errno
import io
import sys

import pytest
from resuming import DDPG

import oarlock


class Stream(io.StringIO):
    """Takes ``room`` writes, and then raises ``fault``."""

    def __init__(self, is_terminal, fault, room):
        super().__init__()
        self.is_terminal, self.fault, self.room = is_terminal, fault, room

    def isatty(self):
        return self.is_terminal

    def write(self, text):
        self.room -= 1
        if self.room < 0:
            raise self.fault
        return super().write(text)


def closed():
    stream = io.StringIO()
    stream.close()
    return stream


@pytest.mark.parametrize(
    "stream",
    [
        None,
        closed(),
        Stream(False, OSError(errno.ENOSPC, "full"), room=0),
        Stream(True, BrokenPipeError(), room=0),
        Stream(True, OSError(errno.EIO, "hung up"), room=2),
    ],
)
def test_a_run_outlives_its_standard_error(tmp_path, monkeypatch, stream):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    stdout = sys.stdout
    run = oarlock.train(DDPG, {"total_steps": 36}, out=tmp_path)
    assert run.metrics[-1]["step"] == 36
    assert (sys.stdout, sys.stderr) == (stdout, stream)  # a live bar stands in for both
    assert getattr(stream, "room", -1) < 0
