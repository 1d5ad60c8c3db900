"""Which keys a resumed run may change."""

from collections.abc import Iterator, Mapping
from typing import Any

from oarlock.config import Config
from oarlock.errors import InputError


def differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The dotted keys at which two trees of keys differ, with both values."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for name in {**old, **new}:
            yield from differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield key, old, new


def check_changes(saved: Config, wanted: Config, step: int) -> None:
    allowed = [key for base in type(saved).__mro__ for key in vars(base).get("may_change", ())]
    for key, old, new in differences(saved.model_dump(), wanted.model_dump()):
        if not any(f"{key}.".startswith(f"{each}.") for each in allowed):
            raise InputError(
                f"{key} cannot change in the middle of a run (it is {old!r}, not {new!r}). These "
                f"can: {', '.join(sorted(allowed))}. A new run can start from this one's policy "
                "with init.policy."
            )
    if saved.total_steps != wanted.total_steps < step:
        raise InputError(f"total_steps={wanted.total_steps} is past: the run is at step {step:,}.")
