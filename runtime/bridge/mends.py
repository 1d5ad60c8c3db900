"""What each of PARL's modules needs in order to work today. The table is at the end."""

import ast
import importlib
import os
import queue
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple, NoReturn

LOOPBACK = "127.0.0.1"


class Mend(NamedTuple):
    # By module name, what this module's own import statements get in place of the real thing.
    imports: Mapping[str, Callable[[], object]] = {}
    # Fills the module in place of its own code.
    instead: Callable[[ModuleType], None] | None = None
    # Changes the module once it has run, before any other module can copy names from it.
    after: Callable[[ModuleType], None] | None = None


class Overlay:
    """A module with some attributes replaced. The real one is imported when another is read."""

    def __init__(self, module: str, /, **replaced: object) -> None:
        self.__name__ = module
        vars(self).update(replaced)

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # introspection must not set off the import
            raise AttributeError(attribute)
        return getattr(importlib.import_module(self.__name__), attribute)


def advertised_address() -> str:
    """PARL's own way to learn its address is to connect a socket to a public host."""
    return LOOPBACK


def _replace_address_lookup(module: ModuleType) -> None:
    vars(module)["get_ip_address"] = advertised_address


def _hidden() -> NoReturn:
    raise ModuleNotFoundError("Oarlock's bridge hides this module from PARL")


def _quiet_os() -> Overlay:
    """DEBUG would make a log file and PARL_BACKEND a second kind of Model; XPARL stops a banner."""
    environ = {key: os.environ[key] for key in os.environ.keys() - {"DEBUG", "PARL_BACKEND"}}
    return Overlay("os", environ={**environ, "XPARL": "True"})


def _termcolor() -> object:
    if find_spec("termcolor"):
        return importlib.import_module("termcolor")
    return SimpleNamespace(colored=lambda text, *_, **__: text)


def _frameworks() -> dict[str, bool]:
    return {"_HAS_FLUID": False, "_HAS_PADDLE": bool(find_spec("paddle")), "_HAS_TORCH": False}


def _answered_probe() -> SimpleNamespace:
    """Stands in for multiprocessing: the shared dict is already filled, and no child starts."""
    idle = SimpleNamespace(start=lambda: None, join=lambda: None)
    return SimpleNamespace(
        Manager=lambda: SimpleNamespace(dict=_frameworks), Process=lambda **_: idle
    )


def _record_frameworks(module: ModuleType) -> None:
    # On Windows the probe runs in process, and takes a missing paddle.fluid for no Paddle.
    vars(module).update(_frameworks())


def _defer_cluster_code(parl: ModuleType) -> None:
    """Import gRPC and ZeroMQ only for those who use a cluster."""

    def on_first_use(name: str) -> object:
        if name not in ("remote", "connect", "remote_class"):
            raise AttributeError(f"module 'parl' has no attribute {name!r}")
        remote = importlib.import_module("parl.remote")
        return remote if name == "remote" else getattr(remote, name)

    for placeholder in ("connect", "remote_class"):
        vars(parl).pop(placeholder, None)
    vars(parl)["__getattr__"] = on_first_use


def _pkg_resources() -> SimpleNamespace:
    from importlib.metadata import distribution

    return SimpleNamespace(get_distribution=distribution)


def _rebuild_messages(module: ModuleType) -> None:
    """protobuf 4 refuses the generated code, but the descriptor inside it is still good."""
    from google.protobuf import descriptor_pool, message_factory

    descriptor = next(
        ast.literal_eval(node.value)
        for node in ast.walk(ast.parse(Path(str(module.__file__)).read_bytes()))
        if isinstance(node, ast.keyword) and node.arg == "serialized_pb"
    )
    # A pool of its own: names as plain as Request could clash in the process-wide one.
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(descriptor)
    file = pool.FindFileByName("heartbeat.proto")
    build = getattr(message_factory, "GetMessageClass", None)
    if build is None:  # before protobuf 4.22
        build = message_factory.MessageFactory(pool).GetPrototype
    messages = {name: build(message) for name, message in file.message_types_by_name.items()}
    vars(module).update(messages, DESCRIPTOR=file)


_MOVES = SimpleNamespace(range=range, queue=queue)
_SIX = {"six": lambda: SimpleNamespace(moves=_MOVES), "six.moves": lambda: _MOVES}

MENDS: dict[str, Mend] = {
    "parl": Mend(
        {"os": _quiet_os, "parl.remote": lambda: SimpleNamespace(connect=None, remote_class=None)},
        after=_defer_cluster_code,
    ),
    "parl.algorithms": Mend({"os": _quiet_os}),
    "parl.env.vector_env": Mend(_SIX),
    "parl.utils.logger": Mend({"os": _quiet_os, "termcolor": _termcolor}),
    "parl.utils.machine_info": Mend(after=_replace_address_lookup),
    "parl.utils.rl_utils": Mend({"scipy": lambda: Overlay("scipy")}),
    "parl.utils.scheduler": Mend(_SIX),
    "parl.utils.utils": Mend(
        {"multiprocessing": _answered_probe, "torch": _hidden}, after=_record_frameworks
    ),
    "parl.remote.communication": Mend({"pyarrow": _hidden}),
    "parl.remote.future_mode.future_object": Mend(_SIX),
    "parl.remote.future_mode.proxy_wrapper_nowait": Mend(_SIX),
    "parl.remote.grpc_heartbeat.heartbeat_pb2": Mend(instead=_rebuild_messages),
    # Hosts compare their versions of pyarrow, which none of them now uses.
    "parl.remote.utils": Mend({"pkg_resources": _pkg_resources, "pyarrow": _hidden}),
    "parl.remote.worker": Mend({**_SIX, "pynvml": lambda: Overlay("pynvml")}),
}
