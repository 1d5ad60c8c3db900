"""xparl's worker, which offers one host's slots, made to replace a dead job at once."""

import os
import pickle
import queue
import shutil
import signal
import socket
import subprocess
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import zmq
from parl.remote import remote_constants, worker
from parl.remote.grpc_heartbeat import HeartbeatClientThread

from oarlock.cluster import addresses, pages
from oarlock.cluster.contact import PATIENCE, Contact, NoAnswerError
from oarlock.cluster.nodes import Node
from oarlock.errors import InputError

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)


class Host(worker.Worker):
    """Keeps one job process in each slot. PARL keeps two, and misses a death for up to 40 s."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.slots: list[threading.Thread] = []
        self.jobs: dict[int, Any] = {}  # by process id; None until the job has reported
        self.jobs_lock = threading.Lock()
        self.joined = threading.Event()
        self.closing = False

    def join(self) -> None:
        super().__init__(self.node.master, self.node.cpus)
        self.joined.set()

    def is_heard_by_master(self) -> bool:
        return bool(self.master_heartbeat_thread.heartbeat_server.last_heartbeat_table)

    def is_in_cluster(self, contact: Contact) -> bool:
        """Whether the master still lists this host.

        This needs asking: a master that dropped us, or a new one, still acknowledges our reports.
        """
        heard = self.master_heartbeat_thread.heartbeat_server.last_heartbeat_time
        if time.time() - heard > 2 * remote_constants.HEARTBEAT_INTERVAL_S:
            with suppress(NoAnswerError):
                if self.master_heartbeat_address not in contact.status()["workers"]:
                    return False
        return self.master_is_alive and self.worker_is_alive

    def close(self) -> None:
        with self.jobs_lock:
            self.closing = True
            for pid in self.jobs:
                _kill_group(pid)
        for slot in self.slots:
            slot.join()

    def _launch_cmd(self, commands: object) -> None:
        """Unused: each slot starts its own jobs."""

    def _fill_job_buffer(self) -> None:
        """Unused: there are no spare jobs."""

    def _create_log_server(self, port: object) -> tuple[object, str]:
        self.reply_log_server_socket.close()
        address = ""
        if self.node.pages:
            address = pages.serve_logs(self.node.pages, Path(self.node.folder, "job"))
        return SimpleNamespace(kill=lambda: None, wait=lambda: None), address

    def _init_jobs(self, job_num: int) -> list[Any]:
        try:
            socket.create_connection(addresses.split(self.reply_job_address), PATIENCE).close()
        except OSError:
            raise InputError(
                f"Its own jobs cannot reach this host at {self.node.host}. Try another --host."
            ) from None
        self.job_buffer: queue.Queue[Any] = queue.Queue()
        _in_background(self._greet_jobs)
        self.slots = [_in_background(self._keep_slot_filled) for _ in range(job_num)]
        return [self.job_buffer.get() for _ in range(job_num)]

    def _keep_slot_filled(self) -> None:
        arguments = (str(os.getpid()), self.reply_job_address, self.log_server_address)
        while True:
            with self.jobs_lock:
                if self.closing:
                    return
                # Its own process group, so that any simulator the env starts is killed with it.
                process = subprocess.Popen(
                    self.node.command("job", *arguments),
                    env=os.environ | _ONE_THREAD,
                    process_group=0,
                )
                self.jobs[process.pid] = None
            process.wait()
            with self.jobs_lock:
                _kill_group(process.pid)
                job = self.jobs.pop(process.pid)
            shutil.rmtree(Path(self.node.folder, f"scratch-{process.pid}"), ignore_errors=True)
            if job is None:
                time.sleep(1)  # it failed to start, and so may the next
            else:
                job.is_alive = False
                _in_background(self._offer_successor, job.job_address)

    def _greet_jobs(self) -> None:
        welcome = [remote_constants.NORMAL_TAG, self.remove_job_address.encode(), self.pid.encode()]
        while True:
            job = pickle.loads(self.reply_job_socket.recv_multipart()[1])
            self.reply_job_socket.send_multipart(welcome)
            job.remove_address = (
                self.remove_job_address
            )  # so that a client can end a job that hangs
            with self.jobs_lock:
                if job.pid not in self.jobs:
                    continue
                self.jobs[job.pid] = job
            heartbeat = HeartbeatClientThread(
                job.worker_heartbeat_address, self._remove_job, (job.job_address,)
            )
            heartbeat.daemon = True
            heartbeat.start()
            self.job_buffer.put(job)

    def _remove_job(self, job_address: str) -> None:
        """Uses SIGKILL, because a stopped or stuck job ignores PARL's SIGTERM."""
        with self.jobs_lock:
            for pid, job in self.jobs.items():
                if job is not None and job.job_address == job_address:
                    _kill_group(pid)

    def _offer_successor(self, job_address: str) -> None:
        self.joined.wait()
        try:
            super()._remove_job(job_address)
        except zmq.Again:
            self.master_is_alive = False


def serve(node: Node, secret: bytes | None, ready: Callable[[], None] | None) -> None:
    """Serves until the master is lost. If ``ready`` is None (a rejoin), first waits for it."""
    contact = Contact(addresses.split(node.master), Path(node.key) if node.key else None, secret)
    while ready is None and not _would_have_us(contact):
        time.sleep(1)
    host = Host(node)
    try:
        host.join()
        deadline = time.monotonic() + PATIENCE
        while not host.is_heard_by_master():
            if time.monotonic() > deadline:
                raise InputError(
                    f"The master at {node.master} cannot reach this host at {node.host}. Give "
                    "--host an address that it can reach, with no firewall between the two."
                )
            time.sleep(0.01)
        if ready:
            ready()
        while host.is_in_cluster(contact):
            time.sleep(1)
    except Exception:
        if ready:
            raise
        traceback.print_exc()
    finally:
        host.close()


def _would_have_us(contact: Contact) -> bool:
    try:
        contact.check_versions()
    except InputError:
        return False
    return True


def _in_background(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
