"""Reads a log from an ``.npz`` of arrays with D4RL's names. It loads no pickle."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from oarlock.backend.limits import require_memory
from oarlock.config.sections import DataSection
from oarlock.data.log import Columns, Log, Words
from oarlock.data.names import find_fields
from oarlock.envs.codec import Codec
from oarlock.errors import InputError

SPACES = "spaces"  # the array of JSON text in which `oarlock record` keeps them


def read_npz(path: Path, name: str, keys: DataSection) -> Log:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {x.filename.removesuffix(".npy"): x for x in archive.infolist()}
            found = find_fields(list(members), keys, name)
            used = [each for own in found.values() for each in own]
            require_memory(sum(members[each].file_size for each in used), name, "data")
            arrays = {each: _array(archive, members[each], name) for each in used}
            spaces = _array(archive, members[SPACES], name) if SPACES in members else None
            codec = None if spaces is None else Codec.from_json(json.loads(spaces.item()))
    except (zipfile.BadZipFile, zlib.error, EOFError, json.JSONDecodeError) as error:
        raise InputError(f"{name} is damaged, or is no .npz file: {error}.") from None
    first = next(iter(found["actions"]))
    for each, array in arrays.items():
        if not array.ndim or not array.size or len(array) != len(arrays[first]):
            raise InputError(
                f"{name}: {each} is shaped {list(array.shape)}, and {first} "
                f"{list(arrays[first].shape)}. Every array has one row for each step."
            )
    seen = [arrays[each].shape[1:] for each in found["observations"]]
    fields = {field: _columns(field, own, arrays, name) for field, own in found.items()}
    return Log(name, fields, "row {}".format, codec, seen[0] if len(seen) == 1 else None)


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> np.ndarray:
    try:
        with archive.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise InputError(
            f"{name}: {member.filename} cannot be read as numbers, and no pickle is loaded. Its "
            f"rows must be of one length, and a dict needs an array for each key. ({error})"
        ) from None


def _columns(
    field: str, own: Mapping[str, Words | None], arrays: dict[str, np.ndarray], name: str
) -> Columns:
    """Takes the field's arrays out of ``arrays``, so that none is held twice."""
    blocks, names, parts = [], [], []
    for each, part in own.items():
        block = arrays.pop(each, None)
        if block is None:
            raise InputError(f"{name}: {each} is named for two fields.")
        if field == "episodes":
            block = np.unique(block, return_inverse=True)[1].reshape(len(block), -1)
        elif block.dtype.kind not in "fiub":
            raise InputError(f"{name}: {each} holds {block.dtype}, and not numbers.")
        elif block.dtype not in (np.uint8, np.bool_):
            with np.errstate(over="ignore"):  # an infinity is refused later
                block = block.astype(np.float32, copy=False)
        blocks.append(np.ascontiguousarray(block.reshape(len(block), -1)))
        indices = [(str(i),) for i in range(blocks[-1].shape[1])] if block[0].size > 1 else [()]
        names += [f"{each}[{index[0]}]" if index else each for index in indices]
        parts += [] if part is None else [part + index for index in indices]
    return Columns(blocks[0] if len(blocks) == 1 else np.hstack(blocks), names, parts or None)
