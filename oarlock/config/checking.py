"""Validates raw keys into the algorithm's config, or raises an error that lists the problems."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from oarlock import configs
from oarlock.config.keys import keys_of
from oarlock.config.names import plain, translation
from oarlock.config.schema import Config
from oarlock.errors import InputError, suggest
from oarlock.imports import import_attribute

ALGORITHMS: dict[str, str] = tomllib.loads(
    Path(configs.__file__).with_name("algorithms.toml").read_text("utf-8")
)
MOST_FAULTS = 10


def check(
    keys: Mapping[str, Any], search: Sequence[Path] = (), places: Mapping[str, str] | None = None
) -> Config:
    """Validates the keys. ``places`` gives each dotted key's file and line, for error messages."""
    keys = respelled(Config, keys)
    if isinstance(name := keys.get("algorithm"), str) and name.lower() in ALGORITHMS:
        keys["algorithm"] = name.lower()
    kind = config_class(keys.get("algorithm"), search)
    try:
        return kind.model_validate(respelled(kind, keys))
    except ValidationError as error:
        faults = error.errors()[:MOST_FAULTS]
        lines = [_place(fault, places or {}) + _describe(kind, fault) for fault in faults]
        raise InputError("\n".join(dict.fromkeys(lines))) from None


def respelled(section: type[BaseModel], keys: Mapping[Any, Any]) -> dict[Any, Any]:
    """Normalises keys and named choices to the schema's spelling. A null group becomes {}."""
    names, result = {plain(name): name for name in section.model_fields}, {}
    for key, value in keys.items():
        name = key if key in section.model_fields else names.get(plain(key), key)
        if name in result:
            raise InputError(f"The key {name!r} is given twice, in two spellings.")
        kind: Any = getattr(section.model_fields.get(name), "annotation", None)
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            value = respelled(kind, value or {}) if isinstance(value, Mapping | None) else value
        elif get_origin(kind) is dict and value is None:
            value = {}
        elif isinstance(value, str):
            choices = [c for each in (kind, *get_args(kind)) for c in get_args(each)]
            value = next((c for c in choices if c == value.lower()), value)
        result[name] = value
    return result


def _place(fault: Any, places: Mapping[str, str]) -> str:
    keys = [plain(".".join(map(str, fault["loc"][:n]))) for n in range(len(fault["loc"]), 0, -1)]
    return next((f"{places[key]}: " for key in keys if key in places), "")


def key_names(section: type[BaseModel]) -> Iterator[str]:
    """Every key of a config class, dotted."""
    return (key.name for key in keys_of(section))


def config_class(name: Any, search: Sequence[Path] = ()) -> type[Config]:
    """The class that a value of the key ``algorithm`` names."""
    if not isinstance(name, str):
        raise InputError(f"The key 'algorithm' must name one of: {', '.join(ALGORITHMS)}.")
    name = name.lower() if name.lower() in ALGORITHMS else name
    if name not in ALGORITHMS and ":" not in name:
        raise InputError(f"There is no algorithm {name!r}. {suggest(name, ALGORITHMS)}")
    kind = import_attribute(ALGORITHMS.get(name, name), search)
    if not (isinstance(kind, type) and issubclass(kind, Config)):
        raise InputError(f"algorithm: {name} is not a subclass of oarlock.config.Config.")
    return kind


def _describe(kind: type[Config], fault: Any) -> str:
    key, value = ".".join(str(part) for part in fault["loc"]), fault["input"]
    known = list(key_names(kind))
    within = [name for name in known if name.startswith(f"{key}.")]
    if fault["type"] == "extra_forbidden":
        while isinstance(value, dict) and value:  # `evl: {every: 1}` is nearest to `eval.every`
            inner, value = next(iter(value.items()))
            key += f".{inner}"
        if plain(key) == "extends":
            return "extends cannot be an override: write it in a config, or in its dict of keys."
        if ours := translation(key, known):
            return f"Unknown key {key!r}. {ours}"
        last = plain(key).rpartition(".")[2]
        moved = [name for name in known if plain(name).rpartition(".")[2] == last]
        hint = f"Did you mean {moved[0]!r}?" if len(moved) == 1 else suggest(key, known)
        others = [
            name for name, path in ALGORITHMS.items() if key in key_names(import_attribute(path))
        ]
        if others and not moved:
            hint = f"It is a key of {', '.join(others)}, and not of this algorithm. {hint}"
        return f"Unknown key {key!r}. {hint}".rstrip()
    if fault["type"] == "missing":
        return f"The key {(within or [key])[0]!r} is missing."
    if fault["type"] == "model_type":
        return (
            f"{key} is a group of keys ({', '.join(within)}), not a value such as {value!r:.200}."
        )
    problem = fault["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    return f"{key}={value!r:.200}: {problem}." if key else f"{problem}."
