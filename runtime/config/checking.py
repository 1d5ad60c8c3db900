"""From plain keys to the algorithm's config, or to a message that names each fault."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from oarlock.config.schema import Config
from oarlock.errors import InputError, suggest
from oarlock.imports import import_attribute

ALGORITHMS = {
    "ddpg": "oarlock.recipes.ddpg:DDPGConfig",
    "iddpg": "oarlock.recipes.ddpg:IDDPGConfig",
    "maddpg": "oarlock.recipes.ddpg:MADDPGConfig",
    "td3": "oarlock.recipes.ddpg:TD3Config",
    "matd3": "oarlock.recipes.ddpg:MATD3Config",
    "a2c": "oarlock.recipes.on_policy:A2CConfig",
    "ppo": "oarlock.recipes.on_policy:PPOConfig",
}


def check(keys: Mapping[str, Any], search: Sequence[Path] = ()) -> Config:
    kind = _config_class(keys, search)
    try:
        return kind.model_validate(keys)
    except ValidationError as error:
        faults = [_describe(kind, fault) for fault in error.errors()]
        raise InputError("\n".join(dict.fromkeys(faults))) from None


def key_names(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """Every key of a config class, dotted."""
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from key_names(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


def _config_class(keys: Mapping[str, Any], search: Sequence[Path]) -> type[Config]:
    name = keys.get("algorithm")
    if not isinstance(name, str):
        raise InputError(f"The key 'algorithm' must name one of: {', '.join(ALGORITHMS)}.")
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
        moved = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
        hint = f"Did you mean {moved[0]!r}?" if len(moved) == 1 else suggest(key, known)
        return f"Unknown key {key!r}. {hint}".rstrip()
    if fault["type"] == "missing":
        return f"The key {(within or [key])[0]!r} is missing."
    if fault["type"] == "model_type":
        return f"{key} is a group of keys ({', '.join(within)}), not a value such as {value!r}."
    problem = fault["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    return f"{key}={value!r}: {problem}." if key else f"{problem}."
