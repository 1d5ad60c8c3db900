"""Finds keys that have no effect, given the other keys or the env."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from oarlock.config.checking import ALGORITHMS
from oarlock.config.keys import keys_of, values_of
from oarlock.config.names import is_within, plain
from oarlock.config.schema import Config

if TYPE_CHECKING:
    from oarlock.envs import Team


def unused_keys(config: Config, given: Collection[str], team: "Team | None" = None) -> list[str]:
    """A sentence for each cause. ``given`` holds the dotted keys that the user wrote."""
    values = values_of(config)
    left = {key for key in values if any(is_within(each, plain(key)) for each in given)}
    if len(left) > len(values) / 2:  # probably a full config dump, so ignore default values
        left -= {key.name for key in keys_of(type(config)) if values[key.name] == key.field.default}
    # None, False and empty values request nothing, so they need no warning.
    left -= {key for key, value in values.items() if value is None or value is False}
    left -= {key for key, value in values.items() if value in ([], {})}
    # A user's own algorithm may read any key of a built-in base in its own way, so it has the
    # base's rules only if it asks for them.
    has_rules = config.algorithm in ALGORITHMS or "unused_keys" in vars(type(config))
    rules = config.unused_keys(team) if has_rules else Config.unused_keys(config, team)
    sentences = []
    for applies, names, cause in rules:
        if applies and (keys := [key for key in names.split() if key in left]):
            verb = "does" if len(keys) == 1 else "do"
            sentences.append(f"{', '.join(keys)} {verb} nothing {cause}.")
            left -= set(keys)
    return sentences
