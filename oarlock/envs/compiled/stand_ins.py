"""Functions that envs often call, and that numba lacks or has for arrays alone."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload_method, register_jitable

from oarlock.envs.compiled.runtime import SCALARS, SEQUENCES, by_types


@by_types
def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    if isinstance(a, SEQUENCES):
        return lambda a, a_min, a_max: _clip(np.array(a), a_min, a_max)
    if a_min == types.none:
        return lambda a, a_min, a_max: np.minimum(a, a_max)
    if a_max == types.none:
        return lambda a, a_min, a_max: np.maximum(a, a_min)
    return lambda a, a_min, a_max: np.minimum(np.maximum(a, a_min), a_max)


@register_jitable
def _any(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@register_jitable
def _all(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


@by_types
def _norm(x: Any, ord: Any = None) -> Any:
    """NumPy's takes whole numbers too."""
    if ord is None or isinstance(ord, types.NoneType | types.Omitted):
        return lambda x, ord=None: np.sqrt(np.square(np.asarray(x) * 1.0).sum())
    return lambda x, ord=None: np.linalg.norm(np.asarray(x).astype(np.float64), ord)


STAND_INS: dict[Any, Any] = {np.clip: _clip, np.linalg.norm: _norm, any: _any, all: _all}


@register_jitable
def _by_chance(rng: np.random.Generator, count: int, p: Any) -> int:
    total, last = np.asarray(p).cumsum(), count - 1
    if len(total) != count or abs(total[last] - 1) > 1e-6:
        raise ValueError("p must have a chance for each choice, and they must sum to 1")
    drawn = rng.random()
    for index in range(last):
        if drawn < total[index] / total[last]:
            return index
    return last


@register_jitable
def _distinct(rng: np.random.Generator, count: int, size: int) -> np.ndarray:
    """Floyd's sampling and then a shuffle, which gives NumPy's numbers for up to 10,000 choices."""
    if size > count:
        raise ValueError("it draws more distinct choices than there are")
    chosen = np.empty(size, np.int64)
    for at in range(size):
        top = count - size + at
        chosen[at] = rng.integers(0, top + 1)
        for earlier in range(at):
            if chosen[earlier] == chosen[at]:
                chosen[at] = top
    for at in range(size - 1, 0, -1):
        other = rng.integers(0, at + 1)
        chosen[at], chosen[other] = chosen[other], chosen[at]
    return chosen


@by_types
def _pool(a: Any) -> Any:
    return (lambda a: np.arange(a)) if isinstance(a, SCALARS) else lambda a: np.asarray(a)


@overload_method(types.NumPyRandomGeneratorType, "choice")
def _choice(rng, a, size=None, replace=True, p=None):  # type: ignore[no-untyped-def]
    def one(rng, a, size=None, replace=True, p=None):  # type: ignore[no-untyped-def]
        pool = _pool(a)
        if p is None:
            return pool[rng.integers(0, len(pool))]
        return pool[_by_chance(rng, len(pool), p)]

    def several(rng, a, size=None, replace=True, p=None):  # type: ignore[no-untyped-def]
        pool = _pool(a)
        if p is None:
            if replace:
                return pool[rng.integers(0, len(pool), size)]
            return pool[_distinct(rng, len(pool), size)]
        if not replace:
            raise ValueError("compiled code cannot draw with both p and replace=False")
        return pool[np.array([_by_chance(rng, len(pool), p) for _ in range(size)])]

    return one if size is None or isinstance(size, types.NoneType | types.Omitted) else several


@by_types
def uniform(rng: Any, low: Any = 0.0, high: Any = 1.0) -> Any:
    """NumPy's also takes arrays."""
    if not any(isinstance(x, (types.Array, *SEQUENCES)) for x in (low, high)):
        return lambda rng, low=0.0, high=1.0: rng.uniform(low, high)

    def each(rng: Any, low: Any = 0.0, high: Any = 1.0) -> Any:
        width = np.asarray(high) * 1.0 - np.asarray(low)
        return np.asarray(low) + width * rng.random(width.shape)

    return each


@by_types
def normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    if not any(isinstance(x, (types.Array, *SEQUENCES)) for x in (loc, scale)):
        return lambda rng, loc=0.0, scale=1.0: rng.normal(loc, scale)

    def each(rng: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
        shape = (np.asarray(loc) + np.asarray(scale)).shape
        return np.asarray(loc) + np.asarray(scale) * rng.standard_normal(shape)

    return each


@by_types
def power(base: Any, exponent: Any) -> Any:
    """numba gives 0 for a whole number to a negative whole power."""

    def whole(base: Any, exponent: Any) -> Any:
        if exponent < 0:
            raise ValueError("a whole number has a negative power. Write 2.0 ** n for 2 ** n")
        return base**exponent

    is_whole = isinstance(base, types.Integer) and isinstance(exponent, types.Integer)
    return whole if is_whole else lambda base, exponent: base**exponent


@by_types
def equal(one: Any, other: Any) -> Any:
    """``==`` for lists and tuples, of which a long one that is constant is a read-only array."""

    def each(one: Any, other: Any) -> bool:
        these, those = np.asarray(one), np.asarray(other)
        return these.shape == those.shape and bool((these == those).all())

    if any(isinstance(x, types.Array) and x.mutable for x in (one, other)):
        return lambda one, other: np.asarray(one) == np.asarray(other)
    is_alike = isinstance(one, SCALARS) or type(one) is type(other) is types.UniTuple
    return (lambda one, other: one == other) if is_alike else each


@by_types
def unequal(one: Any, other: Any) -> Any:
    return lambda one, other: np.logical_not(equal(one, other))


@register_jitable
def has(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if equal(item, wanted):
            return True
    return False
