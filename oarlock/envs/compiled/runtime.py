"""What a translated env calls as it runs. Its module knows this one as ``_o``."""

from typing import Any

import numpy as np
from numba import TypingError, types
from numba.experimental import structref
from numba.extending import intrinsic, overload, register_jitable

from oarlock.backend.addresses import array_at, generator_at, read_only_array_at

__all__ = ["array_at", "generator_at", "read_only_array_at"]

NEEDS_FLOATS = "A float is assigned to the whole numbers of"  # followed by the attribute's name
SCALARS = (types.Number, types.Boolean)
SEQUENCES = (types.BaseTuple, types.List)
new = structref.new


@structref.register
class Variables(types.StructRef):
    """The attributes that are variables during a call, so that names share them as in Python."""


def by_types(choose: Any) -> Any:
    """A function for compiled code. ``choose`` takes its arguments' types, and gives its body."""

    def function(*arguments: Any) -> Any:
        raise NotImplementedError

    function.__name__ = function.__qualname__ = choose.__name__
    overload(function, jit_options={"forceinline": True}, strict=False)(choose)
    return function


def scalar_types(kind: Any) -> list[Any]:
    """The types of the numbers in an array, a list or a tuple, however they are nested."""
    if isinstance(kind, types.BaseTuple):
        return [each for part in kind for each in scalar_types(part)]
    if isinstance(kind, types.Array | types.List):
        return scalar_types(kind.dtype)
    return [types.unliteral(kind)]


def has_floats(kind: Any) -> bool:
    return any(isinstance(each, types.Float) for each in scalar_types(kind))


@intrinsic(prefer_literal=True)
def fitted(typing: Any, old: Any, value: Any, name: Any) -> Any:
    """``value``, in the type of the attribute that held ``old``. It never drops a fraction."""
    if not isinstance(name, types.StringLiteral):
        return None
    own, given = scalar_types(old)[0], scalar_types(value)
    is_alike = isinstance(old, SCALARS) == isinstance(value, SCALARS)
    if not (is_alike and all(isinstance(each, SCALARS) for each in given)):
        raise TypingError(f"It gives self.{name.literal_value}, which holds {old}, {value}.")
    loses = own == types.boolean and {*given} != {own}
    if loses or (has_floats(value) and not has_floats(old)):
        raise TypingError(f"{NEEDS_FLOATS} {name.literal_value}.")
    convert = None if isinstance(old, SCALARS) or old == value else _conversion(old)
    is_direct = convert is None or (isinstance(value, types.BaseTuple) and type(old) is type(value))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if is_direct and (not isinstance(old, types.BaseTuple) or len(old) == len(value)):
            result = context.cast(builder, arguments[1], value, old)
            context.nrt.incref(builder, old, result)
            return result
        return context.compile_internal(builder, convert, old(old, value), arguments[:2])

    return old(old, value, name), generate


def _conversion(old: Any) -> Any:
    from numba.np.unsafe.ndarray import to_fixed_tuple

    dtype, size = old.dtype, len(old) if isinstance(old, types.BaseTuple) else 0
    if isinstance(old, types.Array):
        is_whole = isinstance(dtype, types.Integer)

        def as_array(old: Any, value: Any) -> Any:
            given = np.asarray(value)
            array = np.ascontiguousarray(given.astype(dtype))
            if is_whole and (array != given).any():
                raise OverflowError("an array is given numbers that its dtype cannot hold")
            return array

        return as_array
    if isinstance(old, types.List):
        return lambda old, value: [dtype(x) for x in value]

    def as_tuple(old: Any, value: Any) -> Any:
        array = np.empty(size, dtype)
        write(array, value)
        return to_fixed_tuple(array, size)

    return as_tuple


@intrinsic(prefer_literal=True)
def item_for(typing: Any, items: Any, value: Any, divides: Any, name: Any) -> Any:
    """``value``, which is to go into ``items``. numba would cut a float to fit a list."""
    if not isinstance(name, types.StringLiteral):
        return None
    is_float = divides.literal_value or has_floats(value)
    if isinstance(items, types.List) and is_float and not has_floats(items):
        raise TypingError(f"{NEEDS_FLOATS} {name.literal_value}.")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, signature.return_type, arguments[1])
        return arguments[1]

    plain = types.unliteral(value)
    return plain(items, plain, divides, name), generate


@by_types
def as_floats(value: Any) -> Any:
    if not isinstance(value, types.List) or has_floats(value):
        return lambda value: value
    if isinstance(value.dtype, types.List):
        return lambda value: [as_floats(row) for row in value]
    return lambda value: [float(item) for item in value]


@register_jitable
def as_key(key: int) -> int:
    """A dict's key, as an index of its values. An index below 0 would count from the end."""
    if key < 0:
        raise IndexError("the dict has no such key")
    return key


@intrinsic
def within(typing: Any, array: Any, axis: Any, index: Any) -> Any:
    """``index``. If that is an array, it is first checked against that axis of ``array``."""

    def check(array: Any, axis: int, index: Any) -> None:
        for each in index.flat:
            if not -array.shape[axis] <= each < array.shape[axis]:
                raise IndexError("index is out of bounds")

    def check_flags(array: Any, axis: int, index: Any) -> None:
        if len(index) != array.shape[axis]:
            raise IndexError("the flags that index an array are not as many as its items")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(array, types.Array) and isinstance(index, types.Array):
            function = check_flags if index.dtype == types.boolean else check
            context.compile_internal(builder, function, types.none(*signature.args), arguments)
        context.nrt.incref(builder, index, arguments[2])
        return arguments[2]

    return index(array, types.int64, index), generate


@by_types
def put(row: Any, at: Any, value: Any) -> Any:
    """Writes the numbers of ``value`` from ``row[at]`` on, while they fit. Gives where they end."""

    def number(row: Any, at: int, value: Any) -> int:
        if at < len(row):
            row[at] = value
        return at + 1

    def array(row: Any, at: int, value: Any) -> int:
        if at + value.size <= len(row):
            items, first = value.flat, np.uint64(at)
            for index in range(value.size):
                row[first + np.uint64(index)] = items[index]
        return at + value.size

    def alike(row: Any, at: int, value: Any) -> int:
        for each in value:
            at = put(row, at, each)
        return at

    if isinstance(value, (*SCALARS, types.Array)):
        return array if isinstance(value, types.Array) else number
    if isinstance(value, types.List | types.UniTuple | types.NamedUniTuple):
        return alike
    if not isinstance(value, types.BaseTuple):
        raise TypingError(f"It gives {value}, and not numbers.")
    steps = "".join(f"at = put(row, at, value[{index}]); " for index in range(len(value)))
    exec(f"def mixed(row, at, value): {steps}return at", scope := {"put": put})
    return scope["mixed"]


@register_jitable(forceinline=True)
def write(row: np.ndarray, value: Any) -> None:
    if put(row, np.int64(0), value) != len(row):
        raise ValueError("an observation, a mask, a reward or a tuple is not of its usual size")


@by_types
def write_for_each(row: Any, value: Any) -> Any:
    """One number is every agent's."""

    def spread(row: Any, value: Any) -> None:
        for agent in range(len(row)):
            row[agent] = value

    return spread if isinstance(value, SCALARS) else lambda row, value: write(row, value)


@by_types
def is_for_each(value: Any) -> Any:
    answer = not isinstance(value, SCALARS)
    return lambda value: answer


@register_jitable
def write_one_hot(row: np.ndarray, value: Any, starts: np.ndarray, counts: np.ndarray) -> None:
    write(row[: len(counts)], value)
    end = len(row)
    for group in range(len(counts) - 1, -1, -1):  # backwards, so no value is overwritten unread
        choice, end = row[group] - starts[group], end - counts[group]
        if not (0 <= choice < counts[group] and choice == int(choice)):
            raise ValueError("an observation is not in its space")
        for column in range(counts[group]):
            row[end + column] = column == choice


@register_jitable
def keep(array: np.ndarray, value: Any) -> None:
    """Stores a variable in its attribute's array, once a call is over."""
    if put(array.reshape(array.size), np.int64(0), value) != array.size:
        raise ValueError("an attribute has changed its size, which must stay the same")


@by_types
def joined(parts: Any) -> Any:
    """A list of all their numbers."""
    dtype = np.float64 if has_floats(parts) else np.int64

    def join(parts: Any) -> Any:
        array = np.empty(put(np.empty(0, dtype), np.int64(0), parts), dtype)
        write(array, parts)
        return list(array)

    return join


@by_types
def cast(value: Any, dtype: Any) -> Any:
    """``np.float32(value)`` and its like, which also take a sequence."""
    kind = dtype.instance_type
    if isinstance(value, SCALARS):
        return lambda value, dtype: kind(value)
    if isinstance(value, types.Array):
        return lambda value, dtype: value.astype(kind)
    return lambda value, dtype: np.array(value, kind)


@register_jitable
def new_info(size: int) -> np.ndarray:
    """An info has a place for each key in the env's source, with NaN if it lacks that key."""
    return np.full(size, np.nan) if size else array_at(0, (0,), np.float64)


@by_types
def noted(info: Any, column: Any, value: Any) -> Any:
    """What is not a number is left out."""
    if not isinstance(info, types.Array):
        raise TypingError("It gives a key of an observation a new value. Make the dict whole.")

    def note(info: Any, column: int, value: Any) -> Any:
        info[column] = value
        return info

    return note if isinstance(value, SCALARS) else lambda info, column, value: info
