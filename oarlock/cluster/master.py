"""xparl's master, changed to survive hosts that disconnect and rejoin."""

import pickle
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import zmq
from parl.remote import master, remote_constants

import oarlock
from oarlock.cluster import pages
from oarlock.cluster.nodes import Node
from oarlock.errors import InputError


class Master(master.Master):
    def __init__(self, port: str) -> None:
        super().__init__(port)
        # A late message from a host that was dropped would raise with a lock held, or bring back
        # slots that no longer exist.
        manager, monitor = self.worker_manager, self.cluster_monitor
        manager.update_job = self._from_known_host(manager.update_job, address_at=2)
        monitor.update_worker_status = self._from_known_host(monitor.update_worker_status, 1)

    def _from_known_host(self, method: Callable[..., None], address_at: int) -> Callable[..., None]:
        def guarded(*arguments: Any) -> None:
            if arguments[address_at] in self.worker_manager.worker_hostname:
                method(*arguments)

        return guarded

    def _receive_message(self) -> None:
        try:
            super()._receive_message()
        except zmq.Again:
            raise
        except Exception:  # one bad request must not end everyone's runs
            traceback.print_exc()
            with suppress(zmq.ZMQError):  # it may have been answered already
                self.client_socket.send_multipart([remote_constants.EXCEPTION_TAG])

    def _get_status(self) -> bytes:
        """PARL's report, with counts that are current, each host's jobs and Oarlock's version."""
        status, manager = pickle.loads(super()._get_status()), self.worker_manager
        with manager.lock:
            for address, host in status["workers"].items():
                free = manager.worker_vacant_jobs.get(address, {}).values()
                busy = manager.worker_used_jobs.get(address, {}).values()
                host["vacant_cpus"], host["used_cpus"] = len(free), len(busy)
                host["busy_pids"] = sorted(job.pid for job in busy)
        return pickle.dumps({**status, "oarlock": oarlock.__version__})


def serve(node: Node, ready: Callable[[str], None]) -> None:
    try:
        server = Master(node.master.partition(":")[2])
    except zmq.ZMQError as error:
        reason = zmq.strerror(error.errno or 0)
        raise InputError(f"Cannot listen at {node.master}: {reason}. Try another --port.") from None
    address = server.client_socket.last_endpoint.decode().removeprefix("tcp://")
    server.monitor_url = "(none: the cluster has no --monitor) "  # clients print it
    if node.pages:
        server.monitor_url = f"http://{pages.serve_monitor(node.pages, address)}"
    ready(address)
    server.run()
