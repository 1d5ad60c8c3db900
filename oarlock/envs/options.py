"""Checks an env's options against the signature of what makes it."""

import inspect
import logging
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import date
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from oarlock.errors import InputError, suggest
from oarlock.flags import TRUTHS, with_words_as
from oarlock.secrets import withheld

LARGEST_COPIED = 2**16  # in bytes; larger arrays count as data, which env copies share
_WANTED = {"bool": "true or false", "int": "a whole number", "float": "a number"}


def check_options(
    name: str,
    factory: Callable[..., Any],
    options: Mapping[str, Any],
    *,
    also: Collection[str] = (),
    defaults_give_types: bool = False,
) -> dict[str, Any]:
    """Returns the options after ``as_meant``. Raises on unknown, missing or mistyped ones.

    The names in ``also`` are valid, and are filled in or taken out by the caller.
    """
    (parameters, takes_any), options = _parameters(factory), as_meant(factory, options)
    for key, value in options.items():
        if key in parameters:
            kind = _kind(parameters[key], defaults_give_types)
            if kind in _WANTED and not _fits(value, kind, parameters[key].default):
                raise InputError(f"Env {name}: {key} must be {_WANTED[kind]}, not {value!r}.")
        elif key not in also and not takes_any:
            raise _unknown(name, key, [*parameters, *also])
    for key, parameter in parameters.items():
        if parameter.default is parameter.empty and key not in options and key not in also:
            raise InputError(f"Env {name} needs the option {key!r}.")
    return options


def as_meant(factory: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Fixes the keys' letter case, and casts ``"25"``, ``1e2`` or ``no`` to the declared type."""
    (parameters, takes_any), meant = _parameters(factory), {}
    spellings = {} if takes_any else {name.lower(): name for name in parameters.keys() - options}
    for key, value in options.items():
        name = key if key in parameters else spellings.pop(str(key).lower(), key)
        value = with_words_as(
            str if name in parameters and _takes_text(parameters[name]) else bool, value
        )
        if name in parameters:
            kind = _kind(parameters[name], defaults_give_types=False)
            default = type(parameters[name].default).__name__
            value = as_kind(value, kind.removesuffix(" | None") or default)
        meant[name] = value
    return meant


def _takes_text(parameter: inspect.Parameter) -> bool:
    """Whether the default is a string, or the annotation allows a string but no bool or dict."""
    words = set(re.findall(r"\w+", str(parameter.annotation)))
    return isinstance(parameter.default, str) or (
        "bool" not in words
        and bool({"str", "Literal"} & words)
        and not {"dict", "Dict", "Mapping"} & words
    )


def as_kind(value: Any, kind: str) -> Any:
    """The value as a "bool", an "int" or a "float", if it spells one; otherwise as it is."""
    if kind == "bool" and isinstance(value, str):
        return TRUTHS.get(value.strip().lower(), value)
    if kind == "str" and type(value) is date:  # YAML's reading of 2024-01-31
        return str(value)
    if kind in ("int", "float") and isinstance(value, str | float):
        with suppress(ValueError):
            number = float(value)
            return int(number) if kind == "int" and number.is_integer() else number
    return value


def takes_option(factory: Callable[..., Any], name: str) -> bool:
    parameters, takes_any = _parameters(factory)
    return name in parameters or takes_any


def names_option(factory: Callable[..., Any], name: str) -> bool:
    return name in _parameters(factory)[0]


def construct(
    name: str, make: Callable[..., Any], factory: Callable[..., Any], options: Mapping[str, Any]
) -> Any:
    """Calls ``make`` with ``options``. Raises InputError if the env rejects them."""
    try:
        return make(**{key: _own_copy(value) for key, value in options.items()})
    except (AssertionError, LookupError, TypeError, ValueError) as error:
        if isinstance(error, InputError) or not options:
            raise
        for key in options:  # an unknown option that was forwarded through **kwargs
            if f"unexpected keyword argument {key!r}" in str(error):
                raise _unknown(name, key, _parameters(factory)[0]) from error
        shown = ", ".join(f"{key}={value!r}" for key, value in withheld(dict(options)).items())
        raise InputError(
            f"Env {name} cannot be made with {shown}. {type(error).__name__}: {error}"
        ) from error


@cache
def say_once(message: str) -> None:
    logging.getLogger("oarlock").warning(message)


def _own_copy(value: Any) -> Any:
    """Copies containers so that envs do not share them. Empty ones stay shared, as outputs."""
    if type(value) in (list, tuple) and value:
        return type(value)(map(_own_copy, value))
    if type(value) is dict and value:
        return {key: _own_copy(item) for key, item in value.items()}
    is_small_array = type(value) is np.ndarray and value.nbytes <= LARGEST_COPIED
    return value.copy() if is_small_array or (type(value) is set and value) else value


def _unknown(name: str, key: str, valid: Collection[str]) -> InputError:
    return InputError(f"Env {name} has no option {key!r}. {suggest(str(key), valid)}".strip())


def _parameters(factory: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], bool]:
    """The named parameters, and whether there is a ``**kwargs`` besides."""
    # On a class, signature() can report a generic base's __new__ in place of __init__.
    is_class = inspect.isclass(factory)
    function = factory.__init__ if is_class else factory
    if function is object.__init__:
        return {}, False
    try:
        parameters = list(inspect.signature(function).parameters.values())[is_class:]
    except ValueError:  # written in C
        return {}, True
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return named, any(p.kind is p.VAR_KEYWORD for p in parameters)


def _kind(parameter: inspect.Parameter, defaults_give_types: bool) -> str:
    if parameter.annotation is not parameter.empty:
        return getattr(parameter.annotation, "__name__", str(parameter.annotation))
    kind = type(parameter.default).__name__ if defaults_give_types else ""
    return "float" if kind == "int" else kind  # a default of 0 does not rule out 0.5


def _fits(value: Any, kind: str, default: Any) -> bool:
    if value is default:
        return True
    if kind == "bool" or isinstance(value, bool):
        return kind == "bool" and value in (True, False)
    return isinstance(value, Integral if kind == "int" else Real) and value == value
