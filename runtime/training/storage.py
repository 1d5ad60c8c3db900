"""Writes files so that a reader sees the old one or the new, and never half of either."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from oarlock.errors import InputError

FORMAT_VERSION = 1
CHECKPOINTS_KEPT = 3


def write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1)
    write_whole(path, f"{text}\n".encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        newer = content["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged ({error}).") from None
    if newer:
        raise InputError(f"{path} was written by a newer Oarlock: upgrade to open it.")
    return content


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    contiguous = {name: np.asarray(values, order="C") for name, values in arrays.items()}
    write_whole(path, save(contiguous, {"format_version": str(FORMAT_VERSION)}))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged ({error}).") from None


def write_checkpoint(folder: Path, step: int, state: dict[str, Any]) -> None:
    """Stores a ``state_dict`` in a folder named for the step, and then prunes the oldest."""
    arrays: dict[str, np.ndarray] = {}

    def set_arrays_aside(node: Any, path: str) -> Any:
        if isinstance(node, np.ndarray):
            arrays[path] = node
            return {"$array": path}
        if isinstance(node, dict):
            return {key: set_arrays_aside(item, f"{path}/{key}") for key, item in node.items()}
        if isinstance(node, list):
            return [set_arrays_aside(item, f"{path}/{index}") for index, item in enumerate(node)]
        return node

    partial = folder / ".partial"
    partial.mkdir(parents=True, exist_ok=True)
    write_json(partial / "state.json", {"step": step, "state": set_arrays_aside(state, "state")})
    write_arrays(partial / "arrays.safetensors", arrays)
    partial.rename(folder / f"step-{step:012d}")
    for old in sorted(folder.glob("step-*"))[:-CHECKPOINTS_KEPT]:
        shutil.rmtree(old)


def read_checkpoint(folder: Path) -> dict[str, Any]:
    """The ``state_dict`` in one checkpoint's folder."""
    arrays = read_arrays(folder / "arrays.safetensors")

    def put_arrays_back(node: Any) -> Any:
        if isinstance(node, list):
            return [put_arrays_back(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$array" in node:
            return arrays[node["$array"]]
        return {key: put_arrays_back(item) for key, item in node.items()}

    return put_arrays_back(read_json(folder / "state.json")["state"])
