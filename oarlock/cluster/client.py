"""xparl's client and remote object, with a deadline on every wait.

PARL's own classes wait 300 s for a slot, and take over half a minute to notice a job that has died.
"""

import itertools
import os
import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import zmq
from parl.remote import client, exceptions, remote_constants, remote_wrapper

from oarlock.bridge import wire
from oarlock.cluster.buffers import Attachments
from oarlock.cluster.contact import PATIENCE, Contact, NoAnswerError
from oarlock.errors import ClusterError, InputError

POLL_SECONDS = 0.1
_GOODBYE_MS = 60_000  # how long a request to end a job waits for a broken link to recover


class NoSlotError(Exception):
    """Every slot is taken."""


class UnreachableError(InputError):
    """A job and its client cannot reach each other."""


class JobLostError(Exception):
    """The job died, hangs or is cut off. The message completes the sentence "The worker ..."."""


class Client(client.Client):
    """``files`` are written, by relative path, into each job's working directory."""

    def __init__(self, contact: Contact, host: str, files: Mapping[str, bytes | None]) -> None:
        self.contact, self.host, self._files = contact, host, files
        self._ids, self._open = itertools.count(1), True
        wire.use(wire.Wire(host, contact.secret))
        super().__init__(str(contact.address), os.getpid())
        self.instance_id_to_job: dict[str, Any] = defaultdict(SimpleNamespace)
        self.master_heartbeat_thread.heartbeat_exit_callback_func = lambda: None
        self._displaced, client.GLOBAL_CLIENT = client.GLOBAL_CLIENT, self

    @property
    def connected_to_master(self) -> bool:
        """True until ``close``. PARL would give up after one late reply; our caller decides."""
        return self._open

    @connected_to_master.setter
    def connected_to_master(self, value: bool) -> None:
        pass

    def close(self) -> None:
        self._open, client.GLOBAL_CLIENT = False, self._displaced
        # Blocks for a heartbeat interval.
        threading.Thread(target=self.destroy, daemon=True).start()

    def read_local_files(self, distributed_files: object) -> bytes:
        files = {name: content for name, content in self._files.items() if content is not None}
        folders = self._files.keys() - files.keys()
        return pickle.dumps({"python_files": {}, "other_files": files, "empty_subfolders": folders})

    def submit_job(self, max_memory: None, n_gpu: int, job_is_alive: object) -> Any:
        """Gets a job from the master, and checks that it and this client can reach each other."""
        name = (self.reply_master_heartbeat_address.encode(), self.client_id.encode())
        tag, *rest = self.contact.ask(remote_constants.CLIENT_SUBMIT_TAG, *name, b"1", b"0")
        if tag != remote_constants.NORMAL_TAG:
            raise NoSlotError
        job = pickle.loads(rest[0])
        instance = self._check_job(job.ping_heartbeat_address, max_memory, "")
        if instance == -1:
            self.end_job(job)
            raise UnreachableError(
                f"The job at {job.job_address} cannot be reached from here. Its host needs a "
                "--host address that this machine can reach, with no firewall between the two."
            )
        deadline = time.monotonic() + PATIENCE
        while instance not in self.job_heartbeat_process.heartbeat_server.last_heartbeat_table:
            if time.monotonic() > deadline:
                self.end_job(job)
                raise UnreachableError(
                    f"The job at {job.job_address} cannot reach this machine at {self.host}. Set "
                    "cluster.host to an address that it can reach, with no firewall between them."
                )
            time.sleep(0.01)
        return job

    def end_job(self, job: Any) -> None:
        """Asks the job's host to kill it, which frees the slot even if the job hangs."""
        with self.ctx.socket(zmq.REQ) as line, suppress(zmq.Again):
            line.linger = _GOODBYE_MS
            # A stock xparl host has no `remove_address`, so ask the job itself.
            line.connect(f"tcp://{getattr(job, 'remove_address', job.job_address)}")
            line.send_multipart([remote_constants.KILLJOB_TAG, job.job_address.encode()])

    def _generate_instance_id(self) -> str:
        return str(next(self._ids))

    def _update_job_status(self, dead_job_queue: Any) -> None:
        """Discards PARL's dead-job notices. They come late, and each call has its own deadline."""
        while dead_job_queue.get() != "exit":
            pass


class RemoteObject(remote_wrapper.RemoteWrapper):
    """An instance of ``cls`` in a job. ``check`` is called during waits, and may raise."""

    def __init__(self, cls: type, seconds: float, check: Callable[[], None]) -> None:
        self._seconds, self._check = seconds, check
        self.job: Any = None
        self.job_socket: Any
        self._hang_ups: Any = None
        try:
            super().__init__(_xparl_remote_class=cls)
        except BaseException as error:
            self.close()
            if isinstance(error, exceptions.RemoteError):
                raise ClusterError(f"A job on {self.host} cannot load Oarlock: {error}") from None
            raise

    def __del__(self) -> None:
        """Does nothing. PARL's version would block on a reply; ``close`` cleans up instead."""

    @property
    def host(self) -> str:
        return self.job.job_address.partition(":")[0]

    def call(self, seconds: float, method: str, *arguments: object) -> Any:
        self._seconds = seconds
        return self.get_remote_attr(method)(*arguments)

    def close(self) -> None:
        if self._hang_ups is not None:
            self._socket.disable_monitor()
            self._hang_ups.close()
            self._socket.close()
            self._hang_ups = None
        if self.job is not None:
            self.GLOBAL_CLIENT.end_job(self.job)

    def request_resource(self, global_client: Client, max_memory: None, n_gpu: int) -> Any:
        try:
            self.job = global_client.submit_job(max_memory, n_gpu, self.job_is_alive)
        except NoAnswerError:  # Connection's watcher decides whether the master is lost
            raise NoSlotError from None
        return self.job

    def send_file(self) -> None:
        self._socket = self.job_socket
        self.job_socket = self.attachments = Attachments(self._socket)
        self._hang_ups = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        self._poller = zmq.Poller()
        for socket in (self._socket, self._hang_ups):
            self._poller.register(socket, zmq.POLLIN)
        self.job_socket.send_multipart([remote_constants.SEND_FILE_TAG, self.GLOBAL_CLIENT.pyfiles])
        self._receive_from_remote_instance("send_file")

    def _receive_from_remote_instance(self, attr: str) -> list[bytes]:
        # Count polls, not wall time, so that suspending this process does not time the job out.
        for _ in range(max(1, round(self._seconds / POLL_SECONDS))):
            ready = dict(self._poller.poll(round(POLL_SECONDS * 1000)))
            if self._socket in ready:
                return self.job_socket.recv_multipart()
            self._check()
            if ready:
                raise JobLostError("died")
        raise JobLostError(f"gave no answer in {self._seconds:.0f} s")
