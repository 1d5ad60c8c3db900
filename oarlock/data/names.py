"""Which of a file's columns or arrays hold which field of a log."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise

from oarlock.config.sections import DataSection
from oarlock.data.log import Words, listed, words
from oarlock.errors import InputError, suggest

#: For each field, its columns, each with the words that follow the field's usual name, if known.
Found = dict[str, dict[str, Words | None]]

_SEEN = ("observations", "observation", "obs", "states", "state")
#: What a field's columns begin with. Of each field's names, the first that is found counts.
USUAL = {
    "next_observations": tuple(f"next {x}" for x in _SEEN),
    "observations": _SEEN,
    "actions": ("actions", "action", "act"),
    "rewards": ("rewards", "reward"),
    "terminals": ("terminals", "terminal", "terminated", "terminations", "termination"),
    "timeouts": ("timeouts", "timeout", "truncated", "truncations", "truncation"),
    "dones": ("dones", "done"),
    "episodes": ("episodes", "episode", *(f"episode {x}" for x in ("id", "no", "number", "index"))),
    "alive": ("alive",),
}
FLAGS = ("terminals", "timeouts", "dones", "alive", "action_masks", "next_action_masks")
ENDS = ("terminals", "timeouts", "dones")  # an empty cell of these is false
NEEDED = ("observations", "actions")


def find_fields(names: Sequence[str], keys: DataSection, source: str) -> Found:
    """Raises if a column that the keys name is missing, or if a needed field is."""
    told = _told(keys)
    for field, patterns in told.items():
        for pattern in (x for x in patterns if not _matching(x, names)):
            hint = suggest(pattern, names) or f"It has: {listed(names)}."
            raise InputError(
                f"{source} has no column {pattern!r}, which data.{field} names. {hint}"
            )
    found = fields_in(names, keys)
    for field in (x for x in NEEDED if x not in found):
        raise InputError(
            f"{source} has no column of {field}. Name yours as data.{field}. It has: "
            f"{listed(names)}."
        )
    for name in (x for own in found.values() for x in own if names.count(x) > 1):
        raise InputError(f"{source} has two columns called {name!r}. Rename one.")
    return found


def fields_in(names: Sequence[str], keys: DataSection) -> Found:
    """The fields that can be found among these names."""
    told = _told(keys)
    found: Found = {
        field: dict.fromkeys(name for pattern in patterns for name in _matching(pattern, names))
        for field, patterns in told.items()
    }
    if "observations" in told and "next_observations" not in told:
        by_words = {_next_first(words(name)): name for name in names}
        later = [by_words.get(("next", *words(name))) for name in found["observations"]]
        found["next_observations"] = dict.fromkeys(filter(None, later)) if all(later) else {}
    taken = {name for own in found.values() for name in own}
    free = {name: _next_first(words(name)) for name in names if name not in taken}
    for name, own in list(free.items()):
        if {("action", "mask"), ("action", "masks")} & set(pairwise(own)):
            found.setdefault("next_" * ("next" in own) + "action_masks", {})[name] = None
            del free[name]
    for field, usual in USUAL.items():
        if field not in found:
            options = (_beginning_with(words(start), free, field) for start in usual)
            found[field] = next(filter(None, options), {})
            free = {name: own for name, own in free.items() if name not in found[field]}
    return {field: own for field, own in found.items() if own}


def _next_first(own: Words) -> Words:
    """``obs_0_next`` and ``obs_next_0`` mean ``next_obs_0``."""
    is_moved = own[-1:] == ("next",) or (own[1:2] == ("next",) and own[0] in _SEEN)
    return ("next", *(word for word in own if word != "next")) if is_moved else own


def _told(keys: DataSection) -> dict[str, list[str]]:
    return keys.model_dump(include=set(USUAL), exclude_none=True)


def _matching(pattern: str, names: Sequence[str]) -> list[str]:
    if pattern in names:
        return [pattern]
    if "*" in pattern:
        return [name for name in names if fnmatchcase(name.lower(), pattern.lower())]
    return [name for name in names if words(name) == words(pattern) != ()]


def _beginning_with(start: Words, free: Mapping[str, Words], field: str) -> dict[str, Words | None]:
    """Numbered columns are put in order. Beside ``reward``, ``reward_forward`` is another thing."""
    rests = {name: own[len(start) :] for name, own in free.items() if own[: len(start)] == start}
    numbered = {name: rest for name, rest in rests.items() if all(map(str.isdigit, rest))}
    if field == "episodes":
        return {name: rest for name, rest in rests.items() if not rest}
    if len(numbered) == len(rests) or (numbered and "observations" not in field):
        return dict(sorted(numbered.items(), key=lambda pair: [*map(int, pair[1])]))
    return dict(rests)
