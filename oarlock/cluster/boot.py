"""What every process of a cluster runs first: ``python -m oarlock.cluster.boot ROLE FOLDER``.

Importing Oarlock has installed the bridge, so PARL's code never runs unpatched.
"""

import ctypes
import json
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from oarlock.backend import garbage
from oarlock.bridge import wire
from oarlock.cluster import keys
from oarlock.cluster.nodes import Node
from oarlock.errors import InputError

_PR_SET_PDEATHSIG = 1


def main(role: str, folder: str, *arguments: str) -> None:
    garbage.relax()
    node = Node.read(Path(folder))
    report = _reporter()
    try:
        secret = keys.read(Path(node.key) if node.key else None)
        wire.use(wire.Wire(node.host, secret, Path(folder)))
        if role == "job":
            _run_job(node, *arguments)
            return
        if node.owner:
            _when_orphaned(node.owner, lambda: _end_private_cluster(node))
        if role == "master":
            from oarlock.cluster import master

            master.serve(node, lambda address: report({"master": address}))
        else:
            from oarlock.cluster import host

            first = "again" not in arguments
            host.serve(node, secret, (lambda: report({"master": node.master})) if first else None)
            # xparl's worker cannot join twice, so restart. exec keeps the recorded process id.
            os.execv(sys.executable, node.command("host", "again"))
    except InputError as error:
        report({"refused": str(error)})


def _reporter() -> Callable[[dict[str, str]], None]:
    """Reserves stdout for one status line to the parent. All other output goes to the log."""
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def report(message: dict[str, str]) -> None:
        with channel:
            channel.write(json.dumps(message) + "\n")

    return report


def _when_orphaned(parent: int, action: Callable[[], None]) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        action()

    threading.Thread(target=watch, daemon=True).start()


def _end_private_cluster(node: Node) -> None:
    import psutil

    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    shutil.rmtree(Path(node.folder).parent, ignore_errors=True)
    os._exit(0)


def _run_job(node: Node, parent: str, worker_address: str, log_address: str) -> None:
    if sys.platform == "linux":  # works even while an env is stuck holding the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    _when_orphaned(int(parent), lambda: os.killpg(0, signal.SIGKILL))
    # The files that a client sends land here, where the host can remove them after a kill.
    scratch = Path(node.folder, f"scratch-{os.getpid()}")
    scratch.mkdir(exist_ok=True)
    tempfile.tempdir = str(scratch)

    from parl.remote import job

    from oarlock.cluster.buffers import Attachments

    class Job(job.Job):
        def single_task(self, obj: object, reply_socket: object, job_address: str) -> None:
            Attachments.of_this_job = Attachments(reply_socket)
            super().single_task(obj, Attachments.of_this_job, job_address)

    Job(worker_address, log_address)


if __name__ == "__main__":
    main(*sys.argv[1:])
