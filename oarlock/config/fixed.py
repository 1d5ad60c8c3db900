"""The key ``fixed``: for each pattern of agents, who plays them."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

RANDOM, PAST = "random", "past"
_SCRIPT = re.compile(r"(.+\.py|[^\W\d][\w.]+):[^\W\d][\w.]*")
_FORMS = (
    "a run, random, past, file.py:function, {run: RUN, sample: true, trust: true} or a list of them"
)


def is_script(player: Any) -> bool:
    return isinstance(player, str) and bool(_SCRIPT.fullmatch(player))


def is_frozen(player: Any) -> bool:
    return player not in (RANDOM, PAST) and not is_script(player)


def entries(fixed: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Each player, also those in lists, with a key of its own and its pattern of agents."""
    for pattern, given in fixed.items():
        if not isinstance(given, list):
            yield pattern, pattern, given
        else:
            yield from ((f"{pattern}[{at}]", pattern, player) for at, player in enumerate(given))


def has_past(fixed: Mapping[str, Any]) -> bool:
    return any(player == PAST for *_, player in entries(fixed))


def is_self_play(fixed: Mapping[str, Any]) -> bool:
    """Whether the run plays every agent, now or as it once did."""
    return all(given == PAST or (type(given) is list and PAST in given) for given in fixed.values())


def _players(given: Any) -> dict[str, Any]:
    """Validates the key ``fixed``. Null entries are dropped, so an override can remove one."""
    if not isinstance(given, Mapping):
        raise ValueError(
            f"should give each pattern of agents its player, as in {{agent_*: {RANDOM}}}"
        )
    return {str(key): _pool(key, value) for key, value in given.items() if value is not None}


def _pool(pattern: Any, given: Any) -> Any:
    if not (isinstance(given, list | tuple) and given):
        return _player(pattern, given)
    return [_player(pattern, each) for each in given]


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
        return given.lower() if given.lower() in (RANDOM, PAST) else given
    raise ValueError(f"{pattern} should be played by {_FORMS}")


Players = Annotated[dict[str, Any], BeforeValidator(_players)]
