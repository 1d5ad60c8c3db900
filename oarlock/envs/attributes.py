"""Sets an env's attributes, for ``env.schedule``."""

from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.errors import InputError, suggest


def set_attributes(layers: Sequence[Any], values: Mapping[str, float]) -> None:
    """Sets each on the innermost of ``layers`` that has it. They go from the outermost in."""
    for name, value in values.items():
        *path, last = name.split(".")
        holders = [_inside(layer, path) for layer in reversed(layers)]
        holder = next((each for each in holders if last in dir(each)), None)
        if holder is None:
            known = [x for each in holders if each is not None for x in dir(each) if x[0] != "_"]
            raise InputError(
                f"it has no attribute {name!r} for env.schedule to set. {suggest(last, known)}"
            )
        try:
            setattr(holder, last, value)
        except AttributeError as error:
            raise InputError(f"env.schedule cannot set {name!r}: {error}.") from None


def _inside(holder: Any, path: Sequence[str]) -> Any:
    for name in path:
        holder = getattr(holder, name, None)
    return holder
