"""Lossless delta encoding of an array against one that the receiver already has.

Consecutive game frames are mostly equal. So are successive weights: a ReLU that is off for a whole
batch gives its weights no gradient, and RMSProp then leaves them bit for bit the same.
"""

from typing import Any, NamedTuple

import numpy as np

from oarlock.backend.compiled import compiled

_WORD_BYTES = 4
_LEAST_WORDS, _MOST_WORDS = 1024, 2**32  # arrays outside this size range are sent whole
_MOST_SHARE = 4  # if over 1/4 of the words changed, sending the whole array is as cheap
_BLOCK = 128  # words that are compared at once


class Patch(NamedTuple):
    places: np.ndarray
    words: np.ndarray


def change(new: Any, old: Any) -> Any:
    """A Patch that turns ``old`` into ``new``, or ``new`` itself if a patch would not pay."""
    if not (_has_words(new) and _has_words(old)) or (new.shape, new.dtype) != (
        old.shape,
        old.dtype,
    ):
        return new
    if np.may_share_memory(new, old):  # a custom get_weights may return views, not copies
        return new
    places, words = np.empty((2, new.nbytes // _WORD_BYTES // _MOST_SHARE + _BLOCK), np.uint32)
    count = _differences(_words(new), _words(old), places, words)
    return new if count < 0 else Patch(places[:count], words[:count])


def patched(old: Any, changed: Any) -> Any:
    """Applies the result of ``change`` to ``old``, in place where possible."""
    if not isinstance(changed, Patch):
        return changed
    new = np.require(old, requirements=["C", "W"])
    _words(new)[changed.places] = changed.words
    return new


def _has_words(x: Any) -> bool:
    if type(x) is not np.ndarray or x.dtype.hasobject or not x.flags.c_contiguous:
        return False
    return not x.nbytes % _WORD_BYTES and _LEAST_WORDS <= x.nbytes // _WORD_BYTES < _MOST_WORDS


def _words(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint32)


@compiled
def _differences(new: np.ndarray, old: np.ndarray, places: np.ndarray, words: np.ndarray) -> int:
    """Fills ``places`` and ``words`` with the changes. Returns their count, or -1 if too many."""
    count = 0
    for start in range(0, len(new), _BLOCK):
        ours, theirs, bits = new[start : start + _BLOCK], old[start : start + _BLOCK], np.uint32(0)
        for at in range(len(ours)):
            bits = np.uint32(bits | (ours[at] ^ theirs[at]))
        if bits:
            if count + _BLOCK > len(places):
                return -1
            for at in range(len(ours)):  # branchless: a branch would often be mispredicted
                places[count], words[count] = start + at, ours[at]
                count += ours[at] != theirs[at]
    return count
