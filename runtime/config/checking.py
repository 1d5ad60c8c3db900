"""From plain keys to the algorithm's config, or to a message that names each fault."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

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
    "sac": "oarlock.recipes.sac:SACConfig",
    "a2c": "oarlock.recipes.a2c:A2CConfig",
    "ppo": "oarlock.recipes.a2c:PPOConfig",
    "ippo": "oarlock.recipes.mappo:IPPOConfig",
    "mappo": "oarlock.recipes.mappo:MAPPOConfig",
    "impala": "oarlock.recipes.impala:IMPALAConfig",
    "dqn": "oarlock.recipes.dqn:DQNConfig",
    "iql": "oarlock.recipes.dqn:IQLConfig",
    "vdn": "oarlock.recipes.dqn:VDNConfig",
    "qmix": "oarlock.recipes.dqn:QMIXConfig",
}
MOST_FAULTS = 10


def check(
    keys: Mapping[str, Any], search: Sequence[Path] = (), places: Mapping[str, str] | None = None
) -> Config:
    """``places`` says where each dotted key stands in a file, for messages."""
    keys = respelled(Config, keys)
    if isinstance(name := keys.get("algorithm"), str) and name.lower() in ALGORITHMS:
        keys["algorithm"] = name.lower()
    kind = _config_class(keys, search)
    try:
        return kind.model_validate(respelled(kind, keys))
    except ValidationError as error:
        faults = error.errors()[:MOST_FAULTS]
        lines = [_place(fault, places or {}) + _describe(kind, fault) for fault in faults]
        raise InputError("\n".join(dict.fromkeys(lines))) from None


def respelled(section: type[BaseModel], keys: Mapping[Any, Any]) -> dict[Any, Any]:
    """Keys and named choices in the schema's letter case, and an empty group as no keys."""
    names, result = {name.lower(): name for name in section.model_fields}, {}
    for key, value in keys.items():
        name = key if key in section.model_fields else names.get(str(key).lower(), key)
        if name in result:
            raise InputError(f"The key {name!r} is given twice, in two letter cases.")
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
    keys = [".".join(map(str, fault["loc"][:n])).lower() for n in range(len(fault["loc"]), 0, -1)]
    return next((f"{places[key]}: " for key in keys if key in places), "")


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
