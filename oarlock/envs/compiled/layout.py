"""Where compiled code finds each of an env's attributes.

One copy is a record. It holds the numbers, and the address and shape of each array, so the same
machine code serves any sizes and any values.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from oarlock.envs.compiled.source import CannotCompile

LARGEST_COPIED = 2**16  # bytes. The copies share a larger array, unless it is seen to change
#: The record's own fields: the last statement begun, the generator's address, and sizes.
OWN_FIELDS = ("place", "generator", "agents", "obs_size", "action_size", "state_size")
_NUMBERS = (bool, int, float, np.bool_, np.integer, np.floating)

Snapshot = Mapping[str, Any]  # an env's attributes at one moment


class Slot(NamedTuple):
    """One attribute, or one constant such as ``self.options.size``."""

    field: str
    form: Literal["number", "array", "list", "tuple"]
    dtype: np.dtype
    shape: tuple[int, ...]
    first: Any  # its value in a new env; None if it has none yet
    is_state: bool  # whether each copy has its own, which may change
    #: Whether it is a variable during a call: it is a list or a tuple, or it may be replaced.
    is_variable: bool = False

    @property
    def fields(self) -> list[tuple[str, Any]]:
        if self.form == "number":
            return [(self.field, self.dtype)]
        sides = [(f"{self.field}_{axis}", np.int64) for axis in range(len(self.shape))]
        return [(self.field, np.int64), *sides]

    def view(self) -> str:
        """The source of the array that holds it."""
        sides = "".join(f"self.{name}, " for name, _ in self.fields[1:])
        function = "array_at" if self.is_state else "read_only_array_at"
        return f"_o.{function}(self.{self.field}, ({sides}), _np.{self.dtype.type.__name__})"


class Layout:
    """Gives a slot to each attribute as the translation meets it.

    ``new`` is an env that has not been played, and ``played`` are snapshots of another.
    ``replaced`` and ``changed`` come from the source, and ``floats`` from earlier attempts.
    """

    def __init__(
        self,
        new: Any,
        played: Sequence[Snapshot],
        replaced: set[str],
        changed: set[str],
        floats: set[str],
    ) -> None:
        self.new, self.slots = new, dict[str, Slot]()
        self._played, self._replaced, self.floats = played, replaced, floats
        self.read: dict[
            str, Any
        ] = {}  # each constant of the env's that the code reads, by its path
        self._changed = replaced | changed

    def is_state(self, name: str) -> bool:
        first = getattr(self.new, name, None)
        if name in self._changed or not isinstance(first, np.ndarray):
            return name in self._changed
        return first.ndim > 0 and first.flags.writeable and first.nbytes <= LARGEST_COPIED

    def state(self, name: str) -> Slot:
        if name not in self.slots:
            first = copy.copy(getattr(self.new, name, None))
            values = [each[name] for each in self._played if name in each] or [first]
            form, dtype, shape = _common_form(name, values)
            if len(shape) > 1 and not all(isinstance(x, np.ndarray) for x in values):
                raise CannotCompile(f"self.{name} is a sequence of sequences. Make it an np.array.")
            if name in self.floats:
                dtype = np.dtype(np.float64)
            if first is not None and _form(first)[2] != shape:
                first = None  # a placeholder, such as an empty list
            elif first is not None and form == "number":
                dtype = _number_type([dtype, _form(first)[1]])
            is_variable = form in ("list", "tuple") or (form == "array" and name in self._replaced)
            self.slots[name] = Slot(self._field(), form, dtype, shape, first, True, is_variable)
        return self.slots[name]

    def constant(self, name: str, value: Any) -> Slot:
        """``name`` is the source that reads it, less ``self.``."""
        if name not in self.slots:
            form, dtype, shape = _common_form(name, [value])
            self.slots[name] = Slot(self._field(), form, dtype, shape, value, False)
        return self.slots[name]

    def scratch(self, name: str, shape: tuple[int, ...], dtype: Any) -> Slot:
        self.slots[name] = Slot(self._field(), "array", np.dtype(dtype), shape, None, True)
        return self.slots[name]

    def record(self) -> np.dtype:
        fields = [field for slot in self.slots.values() for field in slot.fields]
        return np.dtype([*((name, np.int64) for name in OWN_FIELDS), *fields], align=True)

    def _field(self) -> str:
        return f"a{len(self.slots)}"


def is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS) or (isinstance(value, np.ndarray) and not value.ndim)


def is_same(one: Any, other: Any) -> bool:
    try:
        return np.array_equal(one, other, equal_nan=_form(one)[0] is not None)
    except (TypeError, ValueError):
        return one is other or (type(one) is type(other) and repr(one) == repr(other))


def _form(value: Any) -> tuple[Any, Any, tuple[int, ...] | None]:
    """Its form, dtype and shape. All are None unless it is made of numbers, and rectangular."""
    try:
        array = np.asarray(value if isinstance(value, (*_NUMBERS, np.ndarray, list, tuple)) else "")
    except ValueError:
        return None, None, None
    if array.dtype.kind not in "biuf" or array.dtype == np.float16:
        return None, None, None
    is_flat = array.ndim == 1 and isinstance(value, list | tuple)
    form = ("list" if isinstance(value, list) else "tuple") if is_flat else "array"
    return form if array.ndim else "number", array.dtype, array.shape


def _number_type(dtypes: Sequence[np.dtype]) -> np.dtype:
    kinds = {dtype.kind for dtype in dtypes}
    if "f" in kinds or kinds == {"b"}:
        return np.dtype(np.float64 if "f" in kinds else np.bool_)
    return np.dtype(np.uint64 if np.dtype(np.uint64) in dtypes else np.int64)


def _common_form(name: str, values: Sequence[Any]) -> tuple[Any, np.dtype, tuple[int, ...]]:
    forms, dtypes, shapes = zip(*map(_form, values), strict=True)
    if None in forms:
        odd = values[forms.index(None)]
        hint = " Give it a number from reset() on, such as -1 for none." * (odd is None)
        raise CannotCompile(
            f"self.{name} holds {odd!r:.60}. Compiled code can hold numbers, and arrays, lists and "
            f"tuples of numbers.{hint}"
        )
    if len({*shapes}) > 1:
        one, other = sorted({*shapes})[:2]
        raise CannotCompile(
            f"self.{name} has the shape {one} at one time and {other} at another. Give it one "
            "size, and count how much of it is in use."
        )
    form = forms[0] if len({*forms}) == 1 else "array"
    return form, np.result_type(*dtypes) if form == "array" else _number_type(dtypes), shapes[0]
