"""Atomic file writes, and reads that detect corruption."""

import errno
import json
import os
import shutil
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from oarlock.errors import InputError

FORMAT_VERSION = 3
IN_USE_SECONDS = 10  # how long a rename waits for a reader on Windows
_IN_USE = (5, 32)  # Windows' codes for "access is denied" and "sharing violation"


class DamagedError(InputError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is missing or damaged ({cause}).")


def write_whole(path: Path, content: bytes, private: bool = False) -> None:
    """Writes atomically. Only its owner can read a ``private`` file."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.touch(0o600 if private else 0o666)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)


def rename(path: Path, target: Path) -> None:
    """Renames with retries: Windows refuses while a program such as a virus scanner has it open."""
    deadline = time.monotonic() + IN_USE_SECONDS
    while True:
        try:
            path.replace(target)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def remove_partials(folder: Path) -> None:
    """Clears away what a killed process had half written."""
    shutil.rmtree(folder / "checkpoints" / ".partial", ignore_errors=True)
    for path in (*folder.glob(".*.partial"), *folder.glob("checkpoints/replay/.*.partial")):
        path.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Syncs the folder, so that a new entry in it survives a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:  # some network and removable disks cannot sync a folder
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise
        finally:
            os.close(descriptor)


def write_json(path: Path, content: Mapping[str, Any], sealed: bool = False) -> None:
    """A ``sealed`` file carries a checksum, and is not for people to edit."""
    content = {"format_version": FORMAT_VERSION, **content}
    if sealed:
        content["crc32"] = zlib.crc32(json.dumps(content).encode())
    write_whole(path, f"{json.dumps(content, indent=None if sealed else 1)}\n".encode())


def read_json(path: Path, sealed: bool = False) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        newer = content["format_version"] > FORMAT_VERSION
        if sealed and content.pop("crc32") != zlib.crc32(json.dumps(content).encode()):
            raise ValueError("its checksum is wrong")
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedError(path, error) from None
    _refuse_if(newer, path)
    return content


def checksum(arrays: Mapping[str, np.ndarray]) -> int:
    total = 0
    for name in sorted(arrays):
        values = np.asarray(arrays[name], order="C")
        total = zlib.crc32(f"{name} {values.dtype.name} {values.shape}".encode(), total)
        total = zlib.crc32(values.reshape(-1).view(np.uint8).data, total)
    return total


def write_arrays(
    path: Path, arrays: Mapping[str, np.ndarray], crc32: int | None = None, **notes: Any
) -> int:
    """Writes the arrays and returns their checksum. Pass ``crc32`` if that is already known."""
    contiguous = {name: np.asarray(values, order="C") for name, values in arrays.items()}
    crc32 = checksum(contiguous) if crc32 is None else crc32
    about = {"format_version": FORMAT_VERSION, "crc32": crc32, **notes}
    # Use one metadata key: safetensors orders several randomly, and equal runs should give equal
    # files.
    write_whole(path, save(contiguous, {"oarlock": json.dumps(about)}))
    return crc32


def read_arrays(path: Path, expected: int | None = None) -> dict[str, np.ndarray]:
    """Reads the arrays and verifies them against ``expected``, or else the stored checksum."""
    return read_arrays_and_notes(path, expected)[0]


def read_arrays_and_notes(
    path: Path, expected: int | None = None
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with safe_open(path, "numpy") as file:
            names, metadata = file.keys(), file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in names}
        notes = json.loads(metadata.get("oarlock", "{}"))
        expected = notes.get("crc32") if expected is None else expected
        if expected is not None and expected != checksum(arrays):
            raise ValueError("its checksum is wrong")
        newer = notes.get("format_version", FORMAT_VERSION) > FORMAT_VERSION
    except (OSError, SafetensorError, ValueError, TypeError, AttributeError) as error:
        raise DamagedError(path, error) from None
    _refuse_if(newer, path)
    return arrays, notes


def write_state(folder: Path, state: dict[str, Any]) -> None:
    """Stores a tree of arrays and JSON values as two files."""
    arrays: dict[str, np.ndarray] = {}

    def set_arrays_aside(node: Any, path: str) -> Any:
        if isinstance(node, np.ndarray):
            path += f"#{len(arrays)}" if path in arrays else ""  # a key may hold a slash
            arrays[path] = node
            return {"$array": path}
        if isinstance(node, dict):
            return {key: set_arrays_aside(item, f"{path}/{key}") for key, item in node.items()}
        if isinstance(node, list):
            return [set_arrays_aside(item, f"{path}/{index}") for index, item in enumerate(node)]
        return node

    tree = set_arrays_aside(state, "state")
    arrays_crc32 = write_arrays(folder / "arrays.safetensors", arrays)
    write_json(folder / "state.json", {"arrays_crc32": arrays_crc32, "state": tree}, sealed=True)


def read_state(folder: Path) -> dict[str, Any]:
    content = read_json(folder / "state.json", sealed=True)
    arrays = read_arrays(folder / "arrays.safetensors", content["arrays_crc32"])

    def put_arrays_back(node: Any) -> Any:
        if isinstance(node, list):
            return [put_arrays_back(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$array" in node:
            return arrays[node["$array"]]
        return {key: put_arrays_back(item) for key, item in node.items()}

    return put_arrays_back(content["state"])


def _refuse_if(newer: bool, path: Path) -> None:
    if newer:
        raise InputError(f"{path} was written by a newer Oarlock: upgrade to open it.")
