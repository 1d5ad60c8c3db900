"""The keys of a stored run, which may be older than some keys of its algorithm."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from oarlock.config import files
from oarlock.config.checking import check, config_class, respelled
from oarlock.config.schema import Config


def check_stored(
    keys: Mapping[str, Any], search: Sequence[Path] = (), places: Mapping[str, str] | None = None
) -> Config:
    """``check`` for a stored run: keys newer than the run take their ``when_absent`` values."""
    return check(files.merge(absent_keys(keys, search), keys), search, places)


def absent_keys(keys: Mapping[str, Any], search: Sequence[Path] = ()) -> dict[str, Any]:
    """Those of the algorithm's ``when_absent`` that ``keys`` lacks, as a tree."""
    name = respelled(Config, keys).get("algorithm")
    declared: dict[str, Any] = {}
    for base in reversed(config_class(name, search).__mro__):
        declared |= vars(base).get("when_absent", {})
    return files.merge({}, {key: value for key, value in declared.items() if not _has(keys, key)})


def _has(keys: Any, dotted: str) -> bool:
    for part in dotted.lower().split("."):
        group = {str(k).lower(): v for k, v in keys.items()} if isinstance(keys, Mapping) else {}
        if part not in group:
            return False
        keys = group[part]
    return True
