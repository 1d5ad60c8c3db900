"""The learner's handle on one env process."""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from typing import IO, Any

from oarlock.envs.processes import child

# Not multiprocessing: it would run the user's script again, and import Paddle with it.
_PROGRAM = (
    "import sys; env_id, learner, *sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    "from oarlock.envs.processes.child import serve; serve(env_id, int(learner))"
)
# If the learner is killed, this shell script kills the env's process group. That covers an env that
# hangs while holding the GIL, and any process that an env started.
_REAPER = f"read line; sleep {child.CLOSING_SECONDS + 1}; kill -s KILL -- -$0"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Handle:
    """A process that steps the copies in ``rows``. It exits when its stdin closes, or we die."""

    def __init__(self, env_id: str, rows: slice) -> None:
        self.env_id, self.rows = env_id, rows
        self.process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, env_id, str(os.getpid()), *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_ONE_THREAD | dict(os.environ),
            start_new_session=True,  # the terminal's signals are for the learner
        )
        assert self.process.stdin and self.process.stdout
        self._calls: IO[bytes] = self.process.stdin
        self._replies: IO[bytes] = self.process.stdout
        self._reaper: subprocess.Popen[bytes] | None = None
        if os.name == "posix":
            self._reaper = subprocess.Popen(
                ["/bin/sh", "-c", _REAPER, str(self.process.pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def send(self, message: Any) -> None:
        with suppress(OSError):  # `reply` reports a dead process
            child.send(self._calls, message)

    def reply(self) -> child.Reply:
        if content := child.receive(self._replies):
            is_bare = content.startswith(child.BARE)
            return child.Reply(content[1:], None, []) if is_bare else pickle.loads(content)
        status, first, last = self.wait(), self.rows.start, self.rows.stop - 1
        copies = f"copy {first}" if first == last else f"copies {first} to {last}"
        how = f"exited with status {status}"
        if status < 0:
            how = f"was ended by signal {-status} ({signal.strsignal(-status)})"
        error = ChildProcessError(f"Env {self.env_id}: the process of {copies} {how}.")
        return child.Reply(None, error, [])

    def hang_up(self) -> None:
        for pipe in (self._calls, self._replies):
            with suppress(OSError):
                pipe.close()

    def wait(self) -> int:
        """Waits briefly for the process, kills it and its children, and returns its exit status."""
        if self.process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(child.CLOSING_SECONDS + 1)
            if self._reaper:
                with self._reaper, suppress(ProcessLookupError, PermissionError):
                    self._reaper.kill()
                    os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
        return self.process.wait()
