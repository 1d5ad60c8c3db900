"""Packages that only some commands need."""

from importlib.util import find_spec

from oarlock.errors import InputError


def missing(extra: str, purpose: str) -> InputError:
    return InputError(
        f"{purpose} needs the {extra} extra: pip install 'oarlock[{extra}]' (from a checkout, "
        f"pip install '.[{extra}]')"
    )


def require(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise missing(extra, purpose)
