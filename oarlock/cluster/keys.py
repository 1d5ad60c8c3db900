"""A cluster's key: one CURVE secret, which all its hosts and clients hold."""

import os
import stat
from pathlib import Path

import zmq
from zmq.utils import z85

from oarlock.errors import InputError

NO_KEY = "none"  # given in place of a key file for a stock xparl cluster, which has no key


def clusters_folder() -> Path:
    """Holds a folder for each master's port, with its key and this user's nodes."""
    return Path.home() / ".oarlock" / "clusters"


def locate(given: str | None, port: int) -> Path | None:
    """The file that was named, or else the one that ``cluster start`` makes for this port."""
    if given is None:
        return clusters_folder() / str(port) / "key"
    return None if given.casefold() == NO_KEY else Path(given).expanduser().absolute()


def create(path: Path) -> None:
    """Creates the key file. Keeps an existing one, so that copies on other hosts stay valid."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            with os.fdopen(
                os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb"
            ) as file:
                file.write(zmq.curve_keypair()[1] + b"\n")
    except OSError as error:
        raise InputError(f"The key file {path} cannot be made: {error.strerror}.") from None


def read(path: Path | None) -> bytes | None:
    if path is None:
        return None
    try:
        with path.open("rb") as file:
            mode, secret = os.fstat(file.fileno()).st_mode, file.read(100).strip()
    except FileNotFoundError:
        raise InputError(
            f"There is no key at {path}. Copy the file that `oarlock cluster start` named, or give "
            f"its place with cluster.key or --key. For a stock, keyless cluster, give {NO_KEY!r}."
        ) from None
    except OSError as error:
        raise InputError(f"The key file {path} cannot be read: {error.strerror}.") from None
    if len(secret) != 40 or not _is_z85(secret):
        raise InputError(f"{path} is not a key that `oarlock cluster start` made.")
    if mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise InputError(f"Other users have access to the key. Run: chmod 600 {path}")
    return secret


def _is_z85(text: bytes) -> bool:
    try:
        z85.decode(text)
    except Exception:  # KeyError or struct.error, by the kind of damage
        return False
    return True
