"""A JSON Schema of config files, with which an editor completes and explains keys."""

import functools
import re
from collections.abc import Mapping
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from oarlock.config import files
from oarlock.config.keys import Key, is_group
from oarlock.config.names import plain
from oarlock.config.schema import Config

# Editors follow YAML 1.2, in which 1_000 is text.
_NUMERAL = {"type": "string", "pattern": r"^[-+]?[\d_.]+([eE][-+]?\d+)?$"}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def json_schema(algorithms: Mapping[str, type[Config]]) -> dict[str, Any]:
    """A file that names one of ``algorithms`` may use its keys. Other files may use those of any.

    No key is required, since a parent or the command line may give it.
    """
    own = {name: _properties(kind) for name, kind in algorithms.items()}
    either: dict[str, list[Any]] = {}
    for properties in own.values():
        for key, schema in properties.items():
            schema = {word: value for word, value in schema.items() if word != "default"}
            either[key] = either.get(key, []) + [schema] * (schema not in either.get(key, []))
    shared = {key: each[0] if len(each) == 1 else {"anyOf": each} for key, each in either.items()}
    shared["algorithm"]["anyOf"] = [{"enum": list(algorithms)}, {"pattern": ":"}]
    shared["extends"] = {
        "description": "a shipped name or a file, whose keys this config overrides",
        "type": "string",
        "examples": list(files.shipped()),
    }
    cases = [
        {
            "if": {"properties": {"algorithm": {"const": name}}, "required": ["algorithm"]},
            "then": _group({**properties, "extends": {}}),
        }
        for name, properties in own.items()
    ]
    # A file that names none of them may be for a user's own algorithm, unless it extends ours.
    ours = {"properties": {"extends": {"enum": list(files.shipped())}, "algorithm": False}}
    any_of_ours = _group(dict.fromkeys(shared, True))
    cases.insert(0, {"if": ours | {"required": ["extends"]}, "then": any_of_ours})
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An Oarlock config",
        "type": "object",
        "properties": shared,
        "allOf": cases,
    }


def _group(properties: dict[str, Any]) -> dict[str, Any]:
    """Allows only these keys, and dotted keys that reach into them, such as ``env.kwargs.N``."""
    inside = {f"^({'|'.join(map(re.escape, properties))})\\.": True}
    return {"properties": properties, "patternProperties": inside, "additionalProperties": False}


@functools.cache
def _properties(section: Any) -> dict[str, Any]:
    """A section's properties, in both nested and dotted form, and in their other spellings."""
    whole = section.model_json_schema(schema_generator=_Lenient)["properties"]
    found: dict[str, Any] = {}
    for name, field in section.model_fields.items():
        if is_group(field):
            inner = _properties(field.annotation)
            group = {"type": ["object", "null"], **_group(inner)}
            found |= {name: group} | {f"{name}.{key}": schema for key, schema in inner.items()}
            continue
        # Leave structured values such as env.wrappers unconstrained, since they have shorthands.
        schema = {} if "$ref" in str(whole[name]) else _as_editors_read(whole[name])
        found[name] = schema | {"description": Key(name, field, section).meaning}
        for other in (plain(name), name.replace("ise", "ize").replace("centring", "centering")):
            if plain(other) == plain(name):
                found.setdefault(other, found[name] | {"doNotSuggest": True})
    return found


class _Lenient(GenerateJsonSchema):
    """Any value passes for a type of the user's that JSON has no word for."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, *_: Any) -> dict[str, Any]:
        return {}


def _as_editors_read(schema: Any) -> Any:
    if isinstance(schema, list):
        return [*map(_as_editors_read, schema)]
    if not isinstance(schema, dict):
        return schema
    schema = {_BOUNDS.get(word, word): _as_editors_read(value) for word, value in schema.items()}
    if schema.get("type") not in ("integer", "number"):
        return schema
    default = {"default": schema.pop("default")} if "default" in schema else {}
    return {"anyOf": [schema, _NUMERAL], **default}
