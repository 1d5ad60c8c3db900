"""Runs a script as ``python SCRIPT`` would, with the aliases, the compiler and a cluster key."""

import pickle
import runpy
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from oarlock.bridge import wire
from oarlock.bridge.patches import PATCHES, Patch
from oarlock.cluster import require_parl, require_posix
from oarlock.compat import aliases, compiling
from oarlock.errors import InputError
from oarlock.runs.outputs import keep_copies


def run(
    script: Path, arguments: list[str], key: str | None, host: str | None, compile: bool
) -> None:
    require_parl("`oarlock run`")
    if not script.is_file():
        raise InputError(f"There is no script at {script}.")
    aliases.install()
    for module, after in (
        ("parl.remote.client", lambda module: _connect_with_key(module, key, host)),
        ("parl.remote.remote_wrapper", _send_aliases_ahead),
        ("parl.utils.logger", _keep_earlier_logs),
    ):
        PATCHES[module] = PATCHES[module]._replace(after=after)
    marking = compiling.compile_subclasses if compile else compiling.compile_nothing
    PATCHES["parl.core.paddle.algorithm"] = Patch(after=marking)
    path = script.resolve()
    sys.argv = [str(path), *arguments]
    sys.path.insert(0, str(path.parent))
    runpy.run_path(str(path), run_name="__main__")


def _keep_earlier_logs(logger: Any) -> None:
    """Backs up a folder before PARL's ``logger.set_dir`` deletes it, with any saved models."""
    set_dir = logger.set_dir

    def set_new_dir(dirname: str) -> None:
        folder = Path(dirname).resolve()
        if Path.cwd().is_relative_to(folder):
            raise InputError(f"logger.set_dir({dirname!r}) would delete the working directory.")
        if folder.is_dir() and any(folder.iterdir()):
            keep_copies(folder.parent, [folder])
        set_dir(dirname)

    logger.set_dir = set_new_dir


def _connect_with_key(module: ModuleType, key: str | None, host: str | None) -> None:
    from oarlock.cluster.contact import reach

    stock_connect = module.connect

    def connect(master_address: str, distributed_files: list[str] | None = None) -> None:
        require_posix("parl.connect")
        contact = reach(master_address, key)
        contact.check_versions()
        wire.use(wire.Wire(contact.host_for_callbacks(host), contact.secret))
        stock_connect(str(contact.address), distributed_files or [])

    vars(module)["connect"] = connect


def _send_aliases_ahead(module: ModuleType) -> None:
    """Makes a job install the aliases before it unpickles the remote class.

    A job serves one remote object and exits, so no other client is affected.
    """
    dump = module.dump_remote_class
    vars(module)["dump_remote_class"] = lambda cls: pickle.dumps(_AfterAliases(dump(cls)))


class _AfterAliases:
    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_after_aliases, (self.pickled,)


def _load_after_aliases(pickled: bytes) -> Any:
    aliases.install()
    return pickle.loads(pickled)
