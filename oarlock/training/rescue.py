"""Saves the learner when an env raises or hangs."""

import threading
from collections.abc import Callable
from typing import NoReturn, TypeVar

from oarlock.errors import (
    ClusterError,
    InputError,
    Interrupted,
    command_line,
    env_fault,
    was_raised_in_env,
)
from oarlock.training.checkpointer import Checkpointer
from oarlock.training.signals import StopRequest, say

Result = TypeVar("Result")
UPDATE_SECONDS = 3  # how long a second SIGTERM waits for the current update to finish


class Rescue:
    """Saves the learner while envs step. No update is running then, so its state is consistent."""

    def __init__(self, checkpointer: Checkpointer, stop: StopRequest) -> None:
        self._keeper, self._stop = checkpointer, stop
        self.learning = threading.Lock()  # held by the loop, except while envs step
        self.learning.acquire()
        stop.last_resort = self._save_from_another_thread

    def evaluate(self, call: Callable[[], Result]) -> Result:
        """Runs an evaluation with the lock released, and passes any error to ``fail``."""
        try:
            self.learning.release()
            try:
                return call()
            finally:
                self.learning.acquire()
        except BaseException as error:
            self.fail(error, training=False)

    def fail(self, error: BaseException, training: bool) -> NoReturn:
        """Re-raises an error from training or evaluation envs, saving first if it is unexpected."""
        if isinstance(error, Interrupted | ClusterError | InputError | FloatingPointError):
            raise error
        # An interrupted rollout leaves the copies at different steps, so their state is not saved.
        saved = self._save("a rollout was cut short" if training else None)
        if self._stop.made:  # Ctrl-C also reaches an env's own processes
            raise Interrupted from None
        if was_raised_in_env(error) and not isinstance(error, ChildProcessError):
            error = env_fault(error, self._keeper.config.env.id)
        error.add_note(saved)
        raise error

    def _save_from_another_thread(self) -> None:
        """Saves while an env hangs. Keeps the lock, so the loop stops if the env returns."""
        if self.learning.acquire(timeout=UPDATE_SECONDS):
            say(f"The env {self._keeper.config.env.id} has not answered.")
            say(self._save("the run was stopped while it waited for the env"))
        say(f"To go on: {command_line('oarlock', 'resume', self._keeper.run.path)}")

    def _save(self, episodes_lost: str | None) -> str:
        """Saves and returns a status message. Never raises, which would hide the original error."""
        state = f"The run's state at step {self._keeper.log.step:,}"
        try:
            self._keeper.checkpoint(episodes_lost)
        except Exception as error:
            return f"{state} could not be saved: {error}"
        return f"{state} is saved."
