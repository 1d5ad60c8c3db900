"""Sends requests to a master, each with a timeout. Imports neither PARL nor Paddle."""

import pickle
import socket
import sys
from pathlib import Path
from typing import Any, NamedTuple

import zmq

import oarlock
from oarlock.bridge import PARL_VERSION, wire
from oarlock.cluster import addresses, keys
from oarlock.cluster.addresses import Address
from oarlock.errors import InputError

PATIENCE = 5.0  # seconds, for one answer
# Use only xparl's own request tags: any other crashes a stock master.
PING, _VERSIONS, _STATUS = b"[NORMAL]", b"[CHECK_VERSION]", b"[MONITOR]"
_REFUSALS = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


class NoAnswerError(InputError):
    """The master did not answer: bad input on first contact, a cluster fault after that."""


class Contact(NamedTuple):
    """A master's address, and the key to connect with."""

    address: Address
    key: Path | None
    secret: bytes | None

    def ask(self, *request: bytes, patience: float = PATIENCE) -> list[bytes]:
        line = wire.Context(wire.Wire(wire.LOOPBACK, self.secret)).socket(zmq.REQ)
        with line, line.get_monitor_socket(_REFUSALS) as refusals:
            line.connect(f"tcp://{self.address}")
            line.send_multipart(request)
            ready = zmq.select([line, refusals], [], [], patience)[0]
            line.disable_monitor()
            if line in ready:
                return line.recv_multipart()
        if not ready:
            raise NoAnswerError(f"No xparl master answers at {self.address}.")
        if self.key is None:
            raise NoAnswerError(f"{self.address} demands a key, or is not an xparl master.")
        raise NoAnswerError(
            f"{self.address} refused the key in {self.key}. Use a copy of the file that `oarlock "
            f"cluster start` named there. For a stock, keyless cluster, give {keys.NO_KEY!r}."
        )

    def status(self) -> dict[str, Any]:
        return pickle.loads(self.ask(_STATUS)[1])

    def slots(self) -> tuple[int, int]:
        """Returns (free slots, total slots)."""
        hosts = self.status()["workers"].values()
        free = sum(host["vacant_cpus"] for host in hosts)
        return free, free + sum(host["used_cpus"] for host in hosts)

    def check_versions(self) -> None:
        """Raises InputError on a version mismatch: pickled code needs the same Python."""
        parl, major, minor, pyarrow = (part.decode() for part in self.ask(_VERSIONS)[1:5])
        if pyarrow != "None":
            raise InputError(
                f"The stock cluster at {self.address} serialises with pyarrow, which Oarlock does "
                "not. Start it where pyarrow is not installed."
            )
        for name, theirs, ours in (
            ("Python", f"{major}.{minor}", "{}.{}".format(*sys.version_info)),
            ("PARL", parl, PARL_VERSION),
            ("Oarlock", self.status().get("oarlock", oarlock.__version__), oarlock.__version__),
        ):
            if theirs != ours:
                raise InputError(
                    f"The cluster at {self.address} runs {name} {theirs}, and this is {name} "
                    f"{ours}. Every host needs the same version."
                )

    def host_for_callbacks(self, given: str | None) -> str:
        """Where a client listens for the heartbeats of its jobs."""
        return addresses.own_host(given) if given else addresses.host_facing(self.address)


def reach(text: str, key: str | None) -> Contact:
    """The master at ``HOST:PORT``, once it has answered; otherwise an InputError that says why."""
    address = addresses.parse(text)
    try:
        socket.create_connection(address, PATIENCE).close()
    except OSError as error:
        raise NoAnswerError(
            f"Nothing is listening at {text} ({error.strerror or 'timed out'}). Start a cluster "
            f"there with: oarlock cluster start --port {address.port}"
        ) from None
    path = keys.locate(key, address.port)
    contact = Contact(address, path, keys.read(path))
    contact.ask(PING)
    return contact
