"""Starts and ends a master or a host. Each is a process, with a folder that records it."""

import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import psutil

from oarlock.errors import ClusterError, InputError

START_SECONDS = 120  # only a broken installation takes so long; bad input is reported at once
STOP_SECONDS = 5


@dataclass(frozen=True)
class Node:
    role: Literal["master", "host"]
    master: str  # HOST:PORT; a master given port 0 picks its own
    host: str  # the address that it listens on
    key: str | None
    cpus: int = 0
    pages: str | None = None  # HOST:PORT of the monitor page, or of the log pages
    owner: int | None = None  # pid of the process that a private cluster ends with
    machine: str = ""  # hostname, since machines may share a home folder
    folder: str = ""
    pid: int = 0

    @classmethod
    def read(cls, folder: Path) -> "Node":
        return cls(**json.loads((folder / "node.json").read_bytes()))

    def write(self) -> None:
        partial = Path(self.folder, "node.partial")
        partial.write_text(json.dumps(asdict(self)), encoding="utf-8")
        partial.replace(partial.with_suffix(".json"))

    def command(self, role: str, *arguments: str) -> list[str]:
        # -P: no file in the working directory may shadow a library.
        return [sys.executable, "-P", "-m", "oarlock.cluster.boot", role, self.folder, *arguments]

    def process(self) -> psutil.Process | None:
        """The recorded process, unless it has ended or its id now belongs to another."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if self.pid and self.folder in process.cmdline():
                return process
        return None

    def stop(self) -> None:
        """Ends the process and all that it started, and removes its folder."""
        family = []
        if process := self.process():
            family.append(process)  # killed first, or it would replace the jobs as they die
            with suppress(psutil.Error):
                family += process.children(recursive=True)
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        deadline = time.monotonic() + STOP_SECONDS
        while any(map(_is_running, family)) and time.monotonic() < deadline:
            time.sleep(0.01)
        if child := _children.pop(self.folder, None):
            child.kill()
            child.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


_children: dict[str, subprocess.Popen[bytes]] = {}


def launch(node: Node, parent_folder: Path) -> Node:
    """Returns the node once it is ready, with its process id and its master's true port."""
    try:
        parent_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{node.role}-", dir=parent_folder)).absolute()
    except OSError as error:
        raise InputError(f"{parent_folder} cannot be written to: {error.strerror}.") from None
    node = replace(node, folder=str(folder), machine=socket.gethostname())
    node.write()
    with (folder / "log").open("ab") as log:
        # A new session, so that Ctrl-C or closing the terminal does not reach it.
        child = _children[node.folder] = subprocess.Popen(
            node.command(node.role),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
            env=os.environ | {"XPARL_igonre_core": "true"},  # sic; PARL then skips Paddle
        )
    node = replace(node, pid=child.pid)
    assert child.stdout is not None
    try:
        node.write()
        with child.stdout:
            spoke = select.select([child.stdout], [], [], START_SECONDS)[0]
            report = json.loads((spoke and child.stdout.readline()) or "{}")
        if "refused" in report:
            raise InputError(report["refused"])
        if "master" not in report:
            ending = (folder / "log").read_text(errors="replace")[-2000:]
            raise ClusterError(f"The cluster's {node.role} did not start. Its log ends:\n{ending}")
    except BaseException:
        node.stop()
        raise
    return replace(node, master=report["master"])


def recorded(parent_folder: Path) -> list[Node]:
    """The nodes that were started on this machine, running or not."""
    nodes = []
    for record in sorted(parent_folder.glob("*/node.json")):
        with suppress(OSError, ValueError, TypeError):  # being removed, or damaged
            nodes.append(replace(Node.read(record.parent), folder=str(record.parent)))
    return [node for node in nodes if node.machine == socket.gethostname()]


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
