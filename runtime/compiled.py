"""How Oarlock compiles a function: with numba, at first use, so installing needs no compiler."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles ``function``, and keeps the machine code for later processes where it can."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder that numba could cache in is writable
        return numba.njit(**_OPTIONS)(function)
