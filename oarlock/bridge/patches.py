"""The patches that PARL's modules need on current libraries. ``PATCHES`` at the end lists them."""

import ast
import importlib
import os
import queue
import sys
import threading
import warnings
from collections.abc import Callable, Mapping
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple, NoReturn

from oarlock.bridge import wire


class Patch(NamedTuple):
    # Module name -> factory for the substitute that this module's import statements receive.
    imports: Mapping[str, Callable[[], object]] = {}
    # Runs instead of the module's own code.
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


def _replace_address_lookup(module: ModuleType) -> None:
    vars(module)["get_ip_address"] = wire.advertised_address


def _hidden() -> NoReturn:
    raise ModuleNotFoundError("Oarlock's bridge hides this module from PARL")


def _quiet_os() -> Overlay:
    """An ``os`` with a changed environment, for PARL's import-time code.

    Hides DEBUG, which would create a log file, and PARL_BACKEND, which would select a second kind
    of Model. Sets XPARL, which suppresses a banner.
    """
    environ = {key: os.environ[key] for key in os.environ.keys() - {"DEBUG", "PARL_BACKEND"}}
    return Overlay("os", environ={**environ, "XPARL": "True"})


def _termcolor() -> object:
    if find_spec("termcolor"):
        return importlib.import_module("termcolor")
    return SimpleNamespace(colored=lambda text, *_, **__: text)


def _frameworks() -> dict[str, bool]:
    return {"_HAS_FLUID": False, "_HAS_PADDLE": bool(find_spec("paddle")), "_HAS_TORCH": False}


def _answered_probe() -> SimpleNamespace:
    """A fake multiprocessing for PARL's framework probe: it has the result, and starts no child."""
    idle = SimpleNamespace(start=lambda: None, join=lambda: None)
    return SimpleNamespace(
        Manager=lambda: SimpleNamespace(dict=_frameworks), Process=lambda **_: idle
    )


def _record_frameworks(module: ModuleType) -> None:
    # On Windows the probe runs in process, and reads a missing paddle.fluid as Paddle being absent.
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


def _take_doubles(module: ModuleType) -> None:
    """Makes ``Model.set_weights`` cast float64 to float32.

    In NumPy 2, float32 weights times a float64 NumPy scalar are float64, which Paddle rejects.
    """
    set_exactly = module.Model.set_weights

    @wraps(set_exactly)
    def set_weights(model: Any, weights: Mapping[str, Any]) -> None:
        fitted = dict(weights)
        for name, held in model.state_dict().items():
            is_double = name in weights and str(weights[name].dtype) == "float64"
            if is_double and held.dtype == module.paddle.float32:
                fitted[name] = weights[name].astype("float32")
        set_exactly(model, fitted)

    module.Model.set_weights = set_weights


def _pkg_resources() -> SimpleNamespace:
    from importlib.metadata import distribution

    return SimpleNamespace(get_distribution=distribution)


def _rebuild_messages(module: ModuleType) -> None:
    """Rebuilds the messages from their descriptor: protobuf 4 rejects the generated code."""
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


def _keyed_zmq() -> Overlay:
    importlib.import_module("zmq")  # if it is missing, say so now
    return Overlay("zmq", Context=wire.Context)


def _bound_grpc() -> Overlay:
    importlib.import_module("grpc")
    return Overlay("grpc", server=wire.grpc_server, insecure_channel=wire.grpc_channel)


def _threads() -> Overlay:
    """A thread-based multiprocessing, because a gRPC server does not survive PARL's fork."""

    def value(kind: str, initial: int) -> SimpleNamespace:
        return SimpleNamespace(value=initial, get_lock=threading.Lock)

    return Overlay("multiprocessing", Process=threading.Thread, Queue=queue.Queue, Value=value)


def _quiet_futures() -> Overlay:
    """Ignores heartbeats that arrive during interpreter shutdown, which would print a traceback."""
    from concurrent import futures

    class Executor(futures.ThreadPoolExecutor):
        def submit(self, *args: Any, **kwargs: Any) -> Any:
            try:
                return super().submit(*args, **kwargs)
            except RuntimeError as error:
                if "shutdown" not in str(error):
                    raise
                return futures.Future()

    return Overlay("concurrent", futures=Overlay("concurrent.futures", ThreadPoolExecutor=Executor))


def _heartbeat_os() -> Overlay:
    """Stops PARL from deleting the proxy variables, and from giving up if its parent is pid 1."""
    return Overlay("os", environ={}, getppid=lambda: 0)


def _own_logs() -> Overlay:
    return Overlay("os", path=Overlay("os.path", expanduser=wire.expand_user))


def _beat_faster(constants: ModuleType) -> None:
    """Frees a dead client's slots in 2 s, not 10. The timeout for silence stays 30 s."""
    vars(constants)["HEARTBEAT_INTERVAL_S"] = 2
    warnings.filterwarnings("ignore", "setDaemon", DeprecationWarning, r"parl\.")


def _send_installed_classes_by_name(module: ModuleType) -> None:
    """Sends a remote class that is in a package by name, for the job to import.

    PARL would load it from a truncated copy written beside the source, which does not suit a
    package.
    """
    dump = module.dump_remote_class

    def dump_remote_class(cls: type) -> bytes:
        home, name = cls.__module__, cls.__qualname__
        package = sys.modules.get(home.partition(".")[0])
        folder = Path(getattr(package, "__file__", None) or ".").resolve().parent
        script = Path(sys.argv[0]).resolve()  # no file under `python -c`
        beside_script = script.is_file() and folder == script.parent / home.partition(".")[0]
        if not hasattr(package, "__path__") or beside_script:
            return dump(cls)

        client_path = list(sys.path)

        def build(_: type, *args: Any, **kwargs: Any) -> object:
            if not find_spec(home.partition(".")[0]):
                sys.path.extend(client_path)  # as PARL does, for a package that a script put there
            return getattr(importlib.import_module(home), name)(*args, **kwargs)

        return dump(type(name, (), {"__new__": build, "__module__": "a module with no file"}))

    vars(module)["dump_remote_class"] = dump_remote_class


_MOVES = SimpleNamespace(range=range, queue=queue)
_SIX = {"six": lambda: SimpleNamespace(moves=_MOVES), "six.moves": lambda: _MOVES}
_SERVER = {"zmq": _keyed_zmq, "os": _own_logs}
_HEARTBEAT = {"grpc": _bound_grpc, "multiprocessing": _threads, "os": _heartbeat_os}

PATCHES: dict[str, Patch] = {
    "parl": Patch(
        {"os": _quiet_os, "parl.remote": lambda: SimpleNamespace(connect=None, remote_class=None)},
        after=_defer_cluster_code,
    ),
    "parl.algorithms": Patch({"os": _quiet_os}),
    "parl.core.paddle.model": Patch(after=_take_doubles),
    "parl.env.vector_env": Patch(_SIX),
    "parl.utils.logger": Patch({"os": _quiet_os, "termcolor": _termcolor}),
    "parl.utils.machine_info": Patch(after=_replace_address_lookup),
    "parl.utils.rl_utils": Patch({"scipy": lambda: Overlay("scipy")}),
    "parl.utils.scheduler": Patch(_SIX),
    "parl.utils.utils": Patch(
        {"multiprocessing": _answered_probe, "torch": _hidden}, after=_record_frameworks
    ),
    "parl.remote.client": Patch({"zmq": _keyed_zmq, "multiprocessing": _threads}),
    "parl.remote.communication": Patch({"pyarrow": _hidden}),
    "parl.remote.future_mode.future_object": Patch(_SIX),
    "parl.remote.future_mode.proxy_wrapper_nowait": Patch(_SIX),
    "parl.remote.grpc_heartbeat.heartbeat_client": Patch(_HEARTBEAT),
    "parl.remote.grpc_heartbeat.heartbeat_pb2": Patch(instead=_rebuild_messages),
    "parl.remote.grpc_heartbeat.heartbeat_server": Patch(
        {**_HEARTBEAT, "concurrent": _quiet_futures}
    ),
    "parl.remote.job": Patch({**_SERVER, "compatible_trick": SimpleNamespace}),
    "parl.remote.master": Patch(_SERVER),
    "parl.remote.monitor": Patch({"zmq": _keyed_zmq}),
    "parl.remote.remote_class_serialization": Patch(after=_send_installed_classes_by_name),
    "parl.remote.remote_constants": Patch(after=_beat_faster),
    "parl.remote.remote_wrapper": Patch({"multiprocessing": _threads}),
    # Hosts compare pyarrow versions. The patches disable pyarrow, so hide it here too.
    "parl.remote.utils": Patch({"pkg_resources": _pkg_resources, "pyarrow": _hidden}),
    "parl.remote.worker": Patch(
        {**_SIX, **_SERVER, "multiprocessing": _threads, "pynvml": lambda: Overlay("pynvml")}
    ),
}
