"""Packages that only some commands need."""

from importlib.util import find_spec

from oarlock.errors import InputError


def require(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise InputError(
            f"{purpose} needs the {extra} extra. In Oarlock's folder: pip install '.[{extra}]'"
        )
