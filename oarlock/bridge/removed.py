"""Puts back what NumPy and Paddle have removed since PARL's examples were written.

These changes reach the whole process, so only ``oarlock run`` and its jobs install them.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from functools import cache, wraps
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_BUILTIN_TYPES = (bool, complex, float, int, object, str)  # once np.float and the like
_RENAMED = {
    "Inf": "inf",
    "NaN": "nan",
    "alltrue": "all",
    "bool8": "bool_",
    "float_": "float64",
    "product": "prod",
    "round_": "round",
}


def _restore_numpy(numpy: ModuleType) -> None:
    names = vars(numpy)
    for kind in _BUILTIN_TYPES:
        names.setdefault(kind.__name__, kind)
    for old, new in _RENAMED.items():
        names.setdefault(old, names[new])
    for name in ("empty", "full", "ones", "zeros"):
        names[name] = _none_as_scalar(names[name])


def _none_as_scalar(make: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(make)
    def make_array(shape: Any, *args: Any, **kwargs: Any) -> Any:
        return make(() if shape is None else shape, *args, **kwargs)

    return make_array


def _restore_paddle(paddle: ModuleType) -> None:
    """Restores ``paddle.io.DataLoader.from_generator``, which Paddle keeps only privately."""
    from_generator = importlib.import_module("paddle.base.reader").DataLoader.from_generator
    paddle.io.DataLoader.from_generator = staticmethod(from_generator)


_RESTORERS = {"numpy": _restore_numpy, "paddle": _restore_paddle}


@cache
def install() -> None:
    """Imports neither library: a script may set their thread counts or devices first."""
    for name, restore in _RESTORERS.items():
        if name in sys.modules:
            restore(sys.modules[name])
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _RESTORERS:
            return None
        finders: list[Any] = sys.meta_path
        behind = finders[finders.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path) for finder in behind)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_restore(module: ModuleType) -> None:
                execute(module)
                _RESTORERS[name](module)

            spec.loader.exec_module = execute_and_restore
        return spec
