"""Controls where xparl listens and who may connect. Wraps ZeroMQ and gRPC for PARL's modules.

Stock xparl binds to every interface and unpickles whatever arrives. Here each listener binds to
one address, and each ZeroMQ socket demands the cluster's key.
"""

import os
import threading
import weakref
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from oarlock.errors import InputError

LOOPBACK = "127.0.0.1"
# PARL waits under a second for a first reply. A busy host can miss that and lose the slot, so
# receive timeouts below _HASTY_MS are raised to _PATIENT_MS.
_HASTY_MS, _PATIENT_MS = 1000, 5000


class Wire(NamedTuple):
    host: str  # the one address that this process listens on, and tells others
    secret: bytes | None  # None: a stock cluster, which has no key
    folder: Path | None = None  # for logs, in place of ~/.parl_data


_wire: Wire | None = None
_lock = threading.Lock()


def use(wire: Wire) -> None:
    """Sets up the masters, workers, jobs and clients that this process makes from now on."""
    global _wire
    _wire = wire


def advertised_address() -> str:
    """Replaces PARL's address lookup, which connects a socket to a public host."""
    return _wire.host if _wire else LOOPBACK


def expand_user(path: str) -> str:
    if _wire and _wire.folder:
        path = path.replace("~/.parl_data", str(_wire.folder), 1)
    return str(Path(path).expanduser())


class Context:
    """Replaces ``zmq.Context``. All sockets share one real context and one authenticator."""

    def __init__(self, wire: Wire | None = None) -> None:
        chosen = wire or _wire
        if chosen is None:
            raise InputError(
                "xparl has no key in this process. Run the script with `oarlock run`, on a cluster "
                "from `oarlock cluster start`."
            )
        self._wire = chosen
        self._sockets: weakref.WeakSet[Any] = weakref.WeakSet()

    @classmethod
    def instance(cls) -> "Context":
        return cls()

    def socket(self, kind: int) -> Any:
        import zmq

        with _lock:
            socket = _real_context(os.getpid()).socket(kind, socket_class=_socket_class())
        socket.wire, socket.linger = self._wire, 0
        if kind == zmq.REQ:  # without these, one request that times out ruins the socket
            socket.req_relaxed = socket.req_correlate = 1
            socket.sndtimeo = _PATIENT_MS
        self._sockets.add(socket)
        return socket

    def destroy(self) -> None:
        for socket in list(self._sockets):
            socket.close()


@cache
def _real_context(pid: int) -> Any:
    """One for each process id, since a context does not survive a fork."""
    import zmq

    return zmq.Context()


@cache
def _doorkeeper(pid: int) -> Any:
    from zmq.auth.thread import ThreadAuthenticator

    doorkeeper = ThreadAuthenticator(_real_context(pid))
    doorkeeper.start()
    return doorkeeper


class _SameKey:
    """Accepts only a client whose key equals the listener's, which is passed as the ZAP domain."""

    def callback(self, domain: str, key: bytes) -> bool:
        return key == domain.encode()


@cache
def _socket_class() -> type:
    import zmq

    class KeyedSocket(zmq.Socket):
        wire: Wire

        def bind(self, addr: str) -> Any:
            if self.wire.secret:
                public = zmq.curve_public(self.wire.secret)
                with _lock:
                    _doorkeeper(os.getpid()).configure_curve_callback(public.decode(), _SameKey())
                self.curve_server, self.curve_secretkey = True, self.wire.secret
                self.zap_domain = public
            return super().bind(f"tcp://{self.wire.host}:{addr.rpartition(':')[2]}")

        def connect(self, addr: str) -> Any:
            if self.wire.secret:
                self.curve_secretkey = self.wire.secret
                self.curve_publickey = self.curve_serverkey = zmq.curve_public(self.wire.secret)
            return super().connect(addr)

        def setsockopt(self, option: int, value: Any) -> None:
            hasty = option == zmq.RCVTIMEO and 0 < value < _HASTY_MS
            self.set(option, _PATIENT_MS if hasty else value)

    return KeyedSocket


def grpc_server(*args: Any, **kwargs: Any) -> Any:
    import grpc

    server = grpc.server(*args, **kwargs)
    add_port, host = server.add_insecure_port, advertised_address()
    server.add_insecure_port = lambda address: add_port(f"{host}:{address.rpartition(':')[2]}")
    return server


def grpc_channel(target: str, options: list[tuple[str, int]]) -> Any:
    import grpc

    return grpc.insecure_channel(target, [*options, ("grpc.enable_http_proxy", 0)])
