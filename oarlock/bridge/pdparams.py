"""Reads the weights that ``paddle.save`` pickled, and runs no code that the file names."""

import codecs
import os
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.errors import InputError


def _plain_dtype(code: str, *flags: Any) -> np.dtype:
    """Allows only numeric and bool dtypes: a forged object array could point anywhere."""
    dtype = np.dtype(code, False, True)
    if dtype.kind not in "biuf":
        raise pickle.UnpicklingError(f"it holds an array of {dtype}")
    return dtype


def _empty_array(*arguments: Any) -> np.ndarray:
    return np.empty(0)


_ALLOWED = {
    ("collections", "OrderedDict"): OrderedDict,
    ("builtins", "tuple"): tuple,
    ("__builtin__", "tuple"): tuple,
    ("_codecs", "encode"): lambda text, _: codecs.latin_1_encode(text)[0],  # protocol 2's bytes
    ("numpy", "dtype"): _plain_dtype,
    ("numpy", "ndarray"): _empty_array,
    ("numpy.core.multiarray", "_reconstruct"): _empty_array,
}
_PADDLES_OWN = "StructuredToParameterName@@"


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = _ALLOWED.get((module.replace("numpy._core", "numpy.core"), name))
        if found is None:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which was not run")
        return found


def read_pdparams(path: str | os.PathLike[str]) -> dict[str, np.ndarray]:
    if not Path(path).is_file():
        raise InputError(f"There is no file of weights at {path}.")
    try:
        with Path(path).open("rb") as file:
            content = _ArraysOnly(file, encoding="latin1").load()
        # A tensor that is saved outside a layer's state comes as (its name, its values).
        weights = {k: v[1] if isinstance(v, tuple) else v for k, v in content.items()}
        weights.pop(_PADDLES_OWN, None)
        for name, values in weights.items():
            if not isinstance(values, np.ndarray):
                raise ValueError(f"{name} is not an array")
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(f"{path} cannot be read as saved weights: {error}.") from None
    return weights
