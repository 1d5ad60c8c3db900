"""A cluster on loopback that belongs to one run, and ends with it however the run ends."""

import os
import shutil
import tempfile
import threading
from pathlib import Path

import psutil

from oarlock.bridge.wire import LOOPBACK
from oarlock.cluster import addresses, keys
from oarlock.cluster.contact import Contact
from oarlock.cluster.nodes import Node, launch
from oarlock.errors import InputError

JOB_BYTES = 200 * 2**20  # minimum private memory of a job that imports Paddle


class PrivateCluster:
    def __init__(self, slots: int) -> None:
        if slots * JOB_BYTES > (memory := psutil.virtual_memory().total):
            raise InputError(
                f"cluster.workers={slots} needs at least {slots * JOB_BYTES / 2**30:.1f} GiB of "
                f"memory, and this machine has {memory / 2**30:.1f}."
            )
        self._folder = Path(tempfile.mkdtemp(prefix="oarlock-cluster-"))
        self._nodes: list[Node] = []
        self._lock = threading.Lock()
        key, owner = self._folder / "key", os.getpid()
        try:
            keys.create(key)
            master = self._launch(Node("master", f"{LOOPBACK}:0", LOOPBACK, str(key), owner=owner))
            self._launch(Node("host", master.master, LOOPBACK, str(key), slots, owner=owner))
        except BaseException:
            self.close()
            raise
        self.contact = Contact(addresses.split(master.master), key, keys.read(key))

    def master_has_ended(self) -> bool:
        return self._nodes[0].process() is None

    def revive_host(self) -> None:
        """Restarts the host if it died, since nothing else can add slots to a private cluster."""
        with self._lock:
            if (host := self._nodes[-1]).process() is None:
                host.stop()
                self._nodes[-1] = launch(host, self._folder)

    def close(self) -> None:
        with self._lock:
            for node in reversed(self._nodes):
                node.stop()
            shutil.rmtree(self._folder, ignore_errors=True)

    def _launch(self, node: Node) -> Node:
        self._nodes.append(launch(node, self._folder))
        return self._nodes[-1]
