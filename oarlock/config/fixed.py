"""The key ``fixed``: for each pattern of agents, who plays them."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

RANDOM = "random"
_SCRIPT = re.compile(r"(.+\.py|[^\W\d][\w.]+):[^\W\d][\w.]*")
_FORMS = "a run, random, file.py:function, or {run: RUN, sample: true, trust: true}"


def is_script(player: Any) -> bool:
    return isinstance(player, str) and bool(_SCRIPT.fullmatch(player))


def is_frozen(player: Any) -> bool:
    return player != RANDOM and not is_script(player)


def _players(given: Any) -> dict[str, Any]:
    """Validates the key ``fixed``. Null entries are dropped, so an override can remove one."""
    if not isinstance(given, Mapping):
        raise ValueError(
            f"should give each pattern of agents its player, as in {{agent_*: {RANDOM}}}"
        )
    return {str(key): _player(key, value) for key, value in given.items() if value is not None}


def _player(pattern: Any, given: Any) -> Any:
    if isinstance(given, Mapping):
        group = {str(key).lower(): value for key, value in given.items()}
        run = group.pop("run", None)
        flags = group.keys() <= {"sample", "trust"} and all(type(x) is bool for x in group.values())
        if flags and run and isinstance(run, str | os.PathLike):
            return {"run": os.fspath(run), **group}
    elif isinstance(given, os.PathLike):  # a path is a run, whatever its name
        return (
            os.fspath(given) if is_frozen(os.fspath(given).lower()) else {"run": os.fspath(given)}
        )
    elif isinstance(given, str) and given:
        return RANDOM if given.lower() == RANDOM else given
    raise ValueError(f"{pattern} should be played by {_FORMS}")


Players = Annotated[dict[str, Any], BeforeValidator(_players)]
