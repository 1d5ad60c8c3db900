"""The words of memory in which Paddle keeps a tensor's address and its ``stop_gradient``.

Reading them takes a tenth as long as asking Paddle. The places are those of its C++ headers
(``TensorObject``, ``DenseTensor``, ``Allocation`` and ``AutogradMeta``), in bytes.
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
NEVER_HOLD = np.array([[id(None), 0]], np.int64)  # as if nothing referred to None


def words_of(tensors: Sequence[paddle.Tensor], flags: bool) -> np.ndarray:
    """Rows of an address and the word there. While they stay, so does each ``data_ptr()``, and with
    ``flags`` each ``stop_gradient``. Check them in order: a row may lie in what an earlier one
    points to. Where a compiler has laid Paddle's objects out otherwise, they never hold.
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
    # Elsewhere even this probe might read memory that is not there.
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
