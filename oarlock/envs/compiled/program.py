"""Compiles an env, keeps the machine code on disk, and words what numba refuses."""

import hashlib
import re
import sys
from collections import namedtuple
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from platformdirs import user_cache_path

from oarlock.backend.addresses import address_of
from oarlock.backend.compiled import compiled, source_digest
from oarlock.envs.codec import Codec
from oarlock.envs.compiled import runtime, stand_ins
from oarlock.envs.compiled.bases import CompiledGame
from oarlock.envs.compiled.entries import METHODS, Entries, dicts_in
from oarlock.envs.compiled.layout import Layout, Snapshot
from oarlock.envs.compiled.source import CannotCompile, Place, changed_attributes
from oarlock.envs.compiled.translation import Translation

# As in Python: an index is checked, a division by zero raises, and no rounding is skipped.
_AS_PYTHON = {"boundscheck": True, "error_model": "python", "fastmath": False}
_OPTIONS: dict[str, Any] = _AS_PYTHON | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
ROWS = numba.types.UniTuple(numba.int64, 5)  # values, mask, state, outcome and action
# What numba says, and how to say it. The first that matches is used.
_CAUSES = {
    r"(It gives .*)": "{}",
    r"setitem\(readonly array": "It changes a shared array. Write self.name[...] = value.",
    r"Unknown attribute '(\w+)' of type (.*)": "numba has no `{}` for {}.",
    r"Untyped global name '_g_\w*?_?([A-Za-z0-9]+)'": "numba cannot compile `{}`.",
    r"Cannot unify (.*?) and (.*?) for '([^.']*)": "A value is {} on one path and {} on another.",
    r"(?s)Can't unify return type": "Its `return` statements give different kinds of value.",
    r"(?s).*>>> (\w+)\((.*?)\)\n": "numba cannot compile `{}` for ({}).",
    r"(?s)(?:.*Failed in nopython mode[^\n]*\n)?\s*([^\n]+)": "numba says: {}",
}


class Program:
    """``new`` is an env that has not been played, and ``played`` are snapshots of another.

    ``changed`` names the large arrays that were seen to change there.
    """

    def __init__(
        self, new: Any, played: Sequence[Snapshot], changed: set[str], codec: Codec
    ) -> None:
        replaced, written = changed_attributes(type(new), METHODS)
        replaced |= {"mover"} if isinstance(new, CompiledGame) else set()
        dicts = [*dict.fromkeys([*dicts_in(new.observation_space), *dicts_in(new.action_space)])]
        floats = set[str]()
        while True:
            self.layout = Layout(new, played, replaced, written | changed, floats)
            whole = Translation(self.layout, dicts)
            entries = Entries(whole, codec)
            found = _addresses(entries, self.layout.record())
            if not isinstance(found, str):
                break
            if found in floats:
                name = found.removeprefix("local_")
                raise CannotCompile(f"{name} is given a float. Make it a list of floats, as [0.0].")
            floats.add(found)
        self.addresses, self.has_masks = found, entries.has_masks
        self.info_keys, self.places = whole.info_keys, whole.places


def _addresses(entries: Entries, record: np.dtype) -> list[int] | str:
    """Those of the entries' machine code; or else an attribute that turns out to need floats."""
    text = source_digest(Path(__file__).parent) + entries.source
    name = "oarlock_env_" + hashlib.sha256(text.encode()).hexdigest()[:24]
    file = user_cache_path("oarlock") / "envs" / name / f"{name}.py"
    with suppress(OSError):
        if known := file.with_name("floats").read_text("utf-8"):
            return known
    with suppress(OSError):  # with no file, numba compiles each time
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as opened:
            opened.write(entries.source)
    module = sys.modules.get(name) or _module(name, file, entries)
    try:
        signature = numba.from_dtype(record), ROWS
        return [address_of(vars(module)[entry], signature) for entry in entries.names]
    except Exception as error:  # numba's errors have no one base
        if not (needs := re.search(rf"{runtime.NEEDS_FLOATS} (\w+)", str(error))):
            raise _worded(str(error), name, entries.places) from None
        with suppress(OSError):
            file.with_name("floats").write_text(needs[1], "utf-8")
        return needs[1]


def _module(name: str, file: Path, entries: Entries) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(entries.whole.globals, _o=runtime, _s=stand_ins, _np=np, _types=numba.types)
    vars(module).update(_namedtuple=namedtuple, _entry=partial(compiled, **_OPTIONS))
    vars(module).update(_inner=numba.njit(**_OPTIONS, forceinline=True))
    exec(compile(entries.source, file, "exec"), vars(module))
    return module


def _worded(message: str, module: str, places: dict[int, Place]) -> CannotCompile:
    """numba names the innermost function's line first."""
    message = re.sub(r"\x1b\[[0-9;]*m", "", message)
    lines = (int(line) for line in re.findall(rf'{module}\.py", line (\d+)', message))
    place = next((places[line] for line in lines if line in places), None)
    found = ((re.search(pattern, message), words) for pattern, words in _CAUSES.items())
    cause = next(words.format(*match.groups()) for match, words in found if match)
    cause = re.sub(r"Literal\[(\w+)\]\([^)]*\)", r"\1", cause)
    return CannotCompile(cause if place else f"Of what its methods return: {cause}", place)
