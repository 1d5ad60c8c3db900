"""Envs that start processes, raise, exit or hang. Each touches the file ``reached`` as it does."""

import ctypes
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from oarlock.envs import EnvBatch, Observation, Step, make_envs


def block_in_c():
    """Python's handlers cannot run, since a wait for a mutex goes on after a signal."""
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.CDLL(None).pthread_mutex_lock(mutex)


def throw(error):
    raise error


DEEDS = {
    "nothing": lambda: None,
    "eof": lambda: throw(EOFError("no answer")),
    "pipe": lambda: throw(BrokenPipeError(32, "socket closed")),
    "full": lambda: throw(OSError(28, "the simulator's disk")),
    "exit": lambda: sys.exit(0),
    "sleep": lambda: time.sleep(600),
    "block": block_in_c,
    "print": lambda: [print("x" * 9000, file=file, flush=True) for file in (None, sys.stderr)],
    "hangup": lambda: [signal.raise_signal(signal.SIGHUP) for _ in range(2)],
    "echo": lambda: [signal.raise_signal(signal.SIGTERM) for _ in range(2)],
    "interrupt": lambda: [signal.raise_signal(signal.SIGINT) for _ in range(2)],
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
}


def misbehave(deed):
    """Once only, so that the run can be resumed."""
    if not Path("reached").exists():
        Path("reached").touch()
        DEEDS[deed]()


class Unruly(gymnasium.Env):
    """Does the ``deed`` at its step ``at``. A ``child`` is forked for each episode."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, deed="nothing", at=25, child=False):
        self.deed, self.left, self.forks, self.child = deed, at, child, None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.close()
        if self.forks:
            self.child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
            self.child.start()
            Path("child").write_text(str(self.child.pid))
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps, self.left = self.steps + 1, self.left - 1
        if self.left == 0:
            misbehave(self.deed)
        return action, -float(abs(action[0])), False, self.steps == 10, {}

    def close(self):
        if self.child:
            self.child.terminate()
            self.child.join()


class UnrulyBatch(EnvBatch):
    """The same with no adapter around it."""

    def __init__(self, copies, deed, at=25):
        self.team, self.copies = make_envs(f"{__file__}:Unruly", 1).team, copies
        self.deed, self.left = deed, at

    def reset(self, seed):
        return Observation(np.zeros((self.copies, 1), np.float32))

    def step(self, action):
        self.left -= 1
        if self.left == 0:
            misbehave(self.deed)
        obs, ended = self.reset(0), np.ones(self.copies, bool)
        return Step(obs, -np.abs(action), ended[:, None], ended, obs)
