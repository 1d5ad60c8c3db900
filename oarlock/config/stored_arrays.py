"""NumPy arrays and pandas tables among a config's kwargs.

In the config, each is a name made from its contents. A run keeps it in a file of that name.
"""

import hashlib
import io
import json
import sys
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from oarlock.errors import InputError

Arrays = dict[str, Any]  # NumPy is imported only where it is used, to keep quick commands quick


class StoredArray(str):
    """The name of an array or a table, with its ``content`` or the ``folder`` that holds that."""

    content: bytes | None = None  # an .npz file
    folder: Path | None = None

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def read(self) -> bytes:
        if self.content is None:
            path = (self.folder or Path()) / Path(self).name
            try:
                content = path.read_bytes()
            except OSError as error:
                raise InputError(f"{path} cannot be read: {error.strerror}.") from None
            if _name_for(content) != self:
                raise InputError(f"{path} is damaged: it is not what the run was trained with.")
            self.content = content
        return self.content

    def value(self) -> Any:
        import numpy as np

        with np.load(io.BytesIO(self.read()), allow_pickle=False) as file:
            return file["array"] if "array" in file else _table(dict(file))


def with_arrays_stored(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The keys, with a StoredArray in place of each array or table under a ``kwargs``."""
    return _mapped(keys, _stored)


def with_arrays_loaded(kwargs: Any) -> Any:
    return _mapped(kwargs, lambda x, key: x.value() if isinstance(x, StoredArray) else x)


def stored_arrays(keys: Any) -> Iterator[StoredArray]:
    if isinstance(keys, StoredArray):
        yield keys
    elif isinstance(keys, Mapping | list | tuple):
        for value in keys.values() if isinstance(keys, Mapping) else keys:
            yield from stored_arrays(value)


def _mapped(value: Any, change: Callable[[Any, str], Any], key: str = "") -> Any:
    if key.count(".") > 20:  # too deep for a config, which says so itself
        return value
    if (type(value) is dict and value) or (not key and isinstance(value, Mapping)):
        return {k: _mapped(x, change, f"{key}.{k}".lstrip(".")) for k, x in value.items()}
    if type(value) in (list, tuple) and value:
        return type(value)(_mapped(x, change, f"{key}.{i}") for i, x in enumerate(value))
    return change(value, key)


def _stored(value: Any, key: str) -> Any:
    numpy, pandas = map(sys.modules.get, ("numpy", "pandas"))  # if not imported, they made nothing
    is_array = numpy is not None and type(value) is numpy.ndarray and value.ndim
    is_table = pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)
    if "kwargs" not in key.lower() or not (is_table or is_array):
        return value
    try:
        content = _as_file(_arrays_of(value) if is_table else {"array": value})
        stored = StoredArray(_name_for(content))
        stored.content = content
        if is_table and not stored.value().equals(value):
            raise ValueError("it would not come back the same")
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{key} cannot be stored with the run: {error}. It may hold numbers, text and dates. "
            "For anything else, pass a function that makes the env, as in env=lambda: MyEnv(data)."
        ) from None
    return stored


def _name_for(content: bytes) -> str:
    return f"kwargs-{hashlib.sha256(content).hexdigest()[:16]}.npz"


def _as_file(arrays: Arrays) -> bytes:
    """As ``np.savez`` does, but equal arrays give equal bytes on Windows and on Linux."""
    import numpy as np

    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.create_system = 0
            with archive.open(entry, "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
    return content.getvalue()


def _arrays_of(table: Any) -> Arrays:
    """An array for each level of the index and each column, and their names and types."""
    import numpy as np

    frame = table if table.ndim == 2 else table.to_frame()
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    arrays, types = {}, []
    for place, part in enumerate([*levels, *(column for _, column in frame.items())]):
        values = part.to_numpy()
        if values.dtype == object:
            arrays[f"{place}.missing"], values = np.asarray(part.isna()), values.astype(str)
        arrays[str(place)] = values
        types.append(str(part.dtype))
    about = {
        "index": [*frame.index.names],
        "frequency": getattr(frame.index, "freqstr", None),
        "columns": frame.columns.tolist() if table.ndim == 2 else [table.name],
        "types": types,
        "is_series": table.ndim == 1,
    }
    return arrays | {"about": np.array(json.dumps(about))}


def _table(arrays: Arrays) -> Any:
    import pandas

    about, parts = json.loads(arrays["about"].item()), []
    for place, kind in enumerate(about["types"]):
        part = pandas.Series(arrays[str(place)])
        if (missing := arrays.get(f"{place}.missing")) is not None:
            part = part.astype(object).mask(missing)
        parts.append(part.astype(kind))
    levels = len(about["index"])
    index = pandas.MultiIndex.from_arrays(parts[:levels], names=about["index"])
    frame = pandas.concat(parts[levels:], axis=1).set_axis(about["columns"], axis=1)
    frame.index = index if levels > 1 else index.get_level_values(0)
    if about["frequency"] and isinstance(frame.index, pandas.DatetimeIndex):
        frame.index.freq = about["frequency"]
    return frame.iloc[:, 0].rename(about["columns"][0]) if about["is_series"] else frame
