"""The kinds of value that a key can have, read as people write them."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainValidator, WrapValidator

from oarlock.errors import suggest

THOUSANDS = re.compile(r"[1-9]\d?\d?\.000")
HAS_COMMA = re.compile(r"[-+]?[\d.]*(,[\d.]+)+([eE][-+]?\d+)?")
COMMA_ADVICE = "has a comma, which is ambiguous: write 0.5, 1_000, or a list as [1, 2]"


class MaybeThousands(float):
    """A number written like 100.000, which in much of the world is a hundred thousand."""


def _number(value: Any) -> Any:
    """A number, also from one in quotes."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if not isinstance(value, str):
        return float(value) if isinstance(value, MaybeThousands) else value
    if HAS_COMMA.fullmatch(value.strip()):
        raise ValueError(COMMA_ADVICE)
    for kind in (int, float):
        with suppress(ValueError):
            return kind(value)
    raise ValueError("should be a number, such as 0.5, 1e-3 or 1_000_000")


def _count(value: Any) -> Any:
    if isinstance(value, MaybeThousands) or THOUSANDS.fullmatch(
        value.strip() if isinstance(value, str) else ""
    ):
        whole = int(float(value))
        raise ValueError(
            f"is written {whole}.000, which is ambiguous: write {whole} or {whole}_000"
        )
    return _number(value)


Count = Annotated[int, BeforeValidator(_count)]
Number = Annotated[float, BeforeValidator(_number)]
LINE_KEYS = ("start", "end", "steps", "hold")
_FORMS = "a number, {start: a, end: b}, {start: a, end: b, steps: n} or [[step, value], ...]"


def _finite(value: Any) -> float:
    try:
        number = float(_number(value))
    except (TypeError, OverflowError):
        raise ValueError(f"should be {_FORMS}") from None
    if not math.isfinite(number):
        raise ValueError("should be finite")
    return number


def _non_negative(value: Any) -> float:
    if (number := _finite(value)) < 0:
        raise ValueError("should be finite and not negative")
    return number


def _as_written(value: Any) -> float:
    """Any finite number. A whole one stays whole."""
    return value if type(value) is int else _finite(value)


def _schedule_spec(spec: Any, level: Callable[[Any], float] = _non_negative) -> Any:
    if isinstance(spec, dict):
        spec = {str(key).lower(): value for key, value in spec.items()}
        _count(spec.get("steps"))
        for key in spec.keys() - {*LINE_KEYS}:
            raise ValueError(f"has no key {key!r}. {suggest(str(key), LINE_KEYS)}")
        if not {"start", "end"} <= spec.keys():
            raise ValueError("needs both start and end")
        line = {k: (level if k in ("start", "end") else _non_negative)(v) for k, v in spec.items()}
        if line.get("steps", 1) < 1:
            raise ValueError("should take at least one step")
        if line.get("hold", 0) >= 1:
            raise ValueError("hold should be below 1: it is a share of the steps")
        return {key: int(value) if key == "steps" else value for key, value in line.items()}
    if isinstance(spec, list | tuple):
        if not spec or not all(isinstance(p, list | tuple) and len(p) == 2 for p in spec):
            raise ValueError(f"should be {_FORMS}")
        points = [[int(_non_negative(_count(step))), level(value)] for step, value in spec]
        if any(later[0] <= earlier[0] for earlier, later in pairwise(points)):
            raise ValueError("should have steps that increase")
        return points
    return level(spec)


def levels_of(spec: Any) -> list[float]:
    """The values at the corners of a validated ``ScheduleSpec``."""
    if isinstance(spec, dict):
        return [spec["start"], spec["end"]]
    return [value for _, value in spec] if isinstance(spec, list) else [spec]


def largest_value(spec: Any) -> float:
    """The largest value of a validated ``ScheduleSpec``."""
    return max(levels_of(spec))


#: A value that may change with the count of environment steps; ``Config.schedule`` reads it.
ScheduleSpec = Annotated[Any, PlainValidator(lambda spec: _schedule_spec(spec))]
#: The same with any sign, for an attribute of an env.
AttributeSchedule = Annotated[Any, PlainValidator(lambda spec: _schedule_spec(spec, _as_written))]
#: A list of names, where one name needs no list.
NameList = Annotated[
    list[str],
    BeforeValidator(
        lambda given: [*map(str, given)] if isinstance(given, list | tuple) else [str(given)]
    ),
]


def one_message(problem: str) -> WrapValidator:
    """For a union of types, about which pydantic would complain once for each."""

    def validated(given: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(given)
        except ValueError:
            raise ValueError(problem) from None

    return WrapValidator(validated)


def power_of_two(most: float) -> int:
    """The largest one up to ``most``, and at least 1."""
    return 1 << (max(int(most), 1).bit_length() - 1)
