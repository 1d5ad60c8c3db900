"""What the cluster tests share. Every cluster is a real one, on loopback, and the tests' own."""

import os
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from oarlock.cluster.remote import RemoteWorkers
from oarlock.config import files
from oarlock.config.checking import check
from oarlock.envs import make_envs

OARLOCK = [sys.executable, "-m", "oarlock"]
MOODY = f"{Path(__file__).with_name('moody_env.py')}:Moody"
SMALL = {"algorithm": "ddpg", "env.id": MOODY, "total_steps": 10**6, "hidden": [8], "threads": 1}
SEED = 7


def free_port(host="127.0.0.1"):
    with socket.create_server((host, 0)) as probe:
        return probe.getsockname()[1]


def cli(home, *arguments, cwd=None):
    return subprocess.run(
        [*OARLOCK, *map(str, arguments)],
        env=os.environ | {"HOME": str(home)},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=180,
    )


class Standing:
    """A cluster from ``oarlock cluster start``, recorded under a home folder of the test's."""

    def __init__(self, home, *options, host="127.0.0.1"):
        self.home, self.port = home, free_port(host)
        self.address = f"{host}:{self.port}"
        self.key = home / ".oarlock" / "clusters" / str(self.port) / "key"
        self.keys = {"cluster.address": self.address, "cluster.key": str(self.key)}
        self.started = self.run("start", "--port", self.port, *options)

    def run(self, *arguments):
        done = cli(self.home, "cluster", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def processes(self, role=None):
        return cluster_processes(self.key.parent, role)

    def close(self):
        self.run("stop", "--port", self.port)


def cluster_processes(folder, role=None):
    """The live processes of the clusters that are recorded under ``folder``."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, ValueError):
            words = process.cmdline()
            its_role, its_folder, *_ = words[words.index("oarlock.cluster.boot") + 1 :]
            if Path(its_folder).is_relative_to(folder) and role in (None, its_role):
                found.append(process)
    return found


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def build(keys):
    """A config, its team and its learner."""
    config = check(files.merge({}, keys))
    with closing(make_envs(config.env.id, 1, config.env.kwargs)) as envs:
        team = envs.team
    agent = config.build_agent(team, np.random.SeedSequence(1))
    return config, team, config.build_learner(agent, team, np.random.SeedSequence(2))


@contextmanager
def remote_workers(keys):
    config, team, learner = build(keys)
    with closing(RemoteWorkers(config, learner, team, SEED, [Path.cwd()])) as workers:
        yield workers, learner, config
