"""The keys of a config class, with their meanings, for `oarlock config`, editors and the manual.

A key's meaning is the docstring under its field, or else its ``Field(description=...)``.
"""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic.fields import FieldInfo


class Key(NamedTuple):
    name: str  # dotted
    field: FieldInfo
    section: type[BaseModel]

    @property
    def markdown(self) -> str:
        """The key's description. A subclass that only changes the default inherits its base's."""
        name = self.name.rpartition(".")[2]
        for base in self.section.__mro__:
            field = base.model_fields.get(name) if issubclass(base, BaseModel) else None
            if field is not None and field.description:
                return " ".join(field.description.split())
        return ""

    @property
    def meaning(self) -> str:
        """As plain text."""
        return re.sub(r"\[([^][]*)\]\([^)]*\)", r"\1", self.markdown).replace("`", "")


def is_group(field: FieldInfo) -> bool:
    return isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)


def keys_of(section: Any, prefix: str = "") -> Iterator[Key]:
    for name, field in section.model_fields.items():
        if is_group(field):
            yield from keys_of(field.annotation, f"{prefix}{name}.")
        else:
            yield Key(prefix + name, field, section)


def values_of(config: BaseModel) -> dict[str, Any]:
    """By dotted key. A schedule, or ``env.kwargs``, is one value."""
    tree, names = config.model_dump(), (key.name for key in keys_of(type(config)))
    return {name: functools.reduce(dict.get, name.split("."), tree) for name in names}  # type: ignore[arg-type]
