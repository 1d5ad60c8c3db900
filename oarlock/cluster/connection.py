"""A run's connection to a private or standing cluster. It creates jobs and watches the master."""

import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from oarlock.cluster.client import Client, RemoteObject
from oarlock.cluster.contact import PING, NoAnswerError
from oarlock.cluster.preflight import usable_cluster
from oarlock.cluster.private import PrivateCluster
from oarlock.config.schema import ClusterSection
from oarlock.errors import ClusterError

MASTER_SECONDS = 15  # of silence, after which the master counts as lost
_WATCH_SECONDS, _RETRY_SECONDS = 1.0, 0.5


class Connection:
    """Connects to ``settings.address``, which needs ``slots`` free, or starts a private cluster."""

    def __init__(
        self, settings: ClusterSection, files: Mapping[str, bytes | None], slots: int = 1
    ) -> None:
        self._closing, self._asking = threading.Event(), threading.Lock()
        self._fault: str | None = None
        self._private: PrivateCluster | None = None
        with ExitStack() as stack:
            if settings.address:
                self.contact, host = usable_cluster(settings.address, settings, slots)
            else:
                self._private = PrivateCluster(settings.workers)
                stack.callback(self._private.close)
                self.contact = self._private.contact
                host = self.contact.address.host
            stack.callback(Client(self.contact, host, files).close)
            self._stack = stack.pop_all()
        seconds = max(MASTER_SECONDS, settings.timeout or 0)
        threading.Thread(target=self._watch_master, args=(seconds,), daemon=True).start()

    def new_job(self, cls: type, seconds: float) -> RemoteObject:
        self.check()
        if self._private:
            self._private.revive_host()
        return RemoteObject(cls, seconds, self.check)

    def check(self) -> None:
        """Raises once the master is lost, or the connection is being closed."""
        if self._closing.is_set():
            raise ClusterError("The connection to the cluster is closed.")
        if self._fault:
            raise ClusterError(f"The cluster's master at {self.contact.address} {self._fault}.")

    def await_slot(self) -> None:
        """Blocks until a slot is free. Only one waiting worker at a time polls the master."""
        self._closing.wait(_RETRY_SECONDS)
        with self._asking:
            while True:
                self.check()
                if self._private:
                    self._private.revive_host()
                with suppress(NoAnswerError):  # _watch_master decides if the master is lost
                    if self.contact.slots()[0]:
                        return
                self._closing.wait(_RETRY_SECONDS)

    def interrupt(self) -> None:
        """Makes every wait raise."""
        self._closing.set()

    def close(self) -> None:
        self.interrupt()
        self._stack.close()

    def _watch_master(self, seconds: float) -> None:
        patience, silence = 3 * _WATCH_SECONDS, 0.0
        while not (self._fault or self._closing.wait(_WATCH_SECONDS)):
            if self._private and self._private.master_has_ended():
                self._fault = "was lost: its process ended"
                continue
            try:
                self.contact.ask(PING, patience=patience)
                silence = 0.0
            except NoAnswerError:
                silence += _WATCH_SECONDS + patience
                if silence >= seconds:
                    self._fault = f"was lost: it gave no answer in {seconds:.0f} s"
