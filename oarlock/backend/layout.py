"""Finds where Paddle stores a tensor's data pointer and ``stop_gradient`` in memory.

Reading them directly is ten times as fast as calling Paddle. The byte offsets come from its C++
headers (``TensorObject``, ``DenseTensor``, ``Allocation`` and ``AutogradMeta``).
"""

import ctypes
import sys
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import paddle

_DENSE, _AUTOGRAD = object.__basicsize__, object.__basicsize__ + 16  # in the Python object
_OFFSET, _HOLDER = 136, 224  # in the DenseTensor
_START = 8  # in its holder
_STOPS = 56  # in the AutogradMeta
NEVER_HOLD = np.array([[id(None), 0]], np.int64)  # always fails: None's refcount is never 0


def words_of(tensors: Sequence[paddle.Tensor], flags: bool) -> np.ndarray:
    """Guard rows of (address, 64-bit value at that address) for these tensors.

    While the values are unchanged, so is each ``data_ptr()`` and, with ``flags``, each
    ``stop_gradient``. Check the rows in order: one may lie in memory that an earlier one points to.
    If this Paddle build has a different memory layout, returns ``NEVER_HOLD``.
    """
    if not _is_as_described():
        return NEVER_HOLD
    places = [place for tensor in tensors for place in _places(tensor, flags)]
    return np.array([(place, _word(place)) for place in places], np.int64).reshape(-1, 2)


def _places(tensor: paddle.Tensor, flags: bool) -> Iterator[int]:
    dense = _word(id(tensor) + _DENSE)
    yield from (id(tensor) + _DENSE, dense + _OFFSET, dense + _HOLDER)
    if holder := _word(dense + _HOLDER):
        yield holder + _START
    if flags:
        yield id(tensor) + _AUTOGRAD
        if autograd := _word(id(tensor) + _AUTOGRAD):
            yield autograd + _STOPS


def _word(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


@cache
def _is_as_described() -> bool:
    # On other platforms or versions, even this probe might read invalid memory.
    if sys.platform != "linux" or not paddle.__version__.startswith("3.3."):
        return False
    whole = paddle.to_tensor(np.zeros(8, np.float32), place=paddle.CPUPlace())
    part = whole._slice(3, 4)
    one, other = (_word(id(x) + _DENSE) for x in (whole, part))
    offsets, holder = [_word(x + _OFFSET) for x in (one, other)], _word(one + _HOLDER)
    if offsets != [0, 12] or holder != _word(other + _HOLDER):
        return False
    words = []
    for stops in (True, False):
        whole.stop_gradient = stops
        words.append(_word(_word(id(whole) + _AUTOGRAD) + _STOPS))
    return words[0] != words[1] and _word(holder + _START) == whole.data_ptr()
