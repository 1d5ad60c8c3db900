"""The import hook. It loads on every ``import oarlock``, so it keeps its own imports minimal."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # importing typing would cost more than all the rest
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

PARL_VERSION = "2.2.1"
ADD_PARL = f"pip install --no-deps parl=={PARL_VERSION}"


def install() -> None:
    """Make a later ``import parl`` work. Calling it again does nothing."""
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    if "parl" not in sys.modules:
        # An earlier attempt that failed leaves its unpatched submodules behind.
        for name in [name for name in sys.modules if name.startswith("parl.")]:
            del sys.modules[name]
    sys.meta_path.insert(0, _Finder())


def installed_version() -> str | None:
    """The version of the PARL that ``import parl`` would find, learnt without running it."""
    import re
    from pathlib import Path

    spec = _find_elsewhere("parl", None)
    if spec is None or spec.origin is None or not Path(spec.origin).is_file():
        return None
    # Read the source, not package metadata: a checkout on sys.path has none, or the metadata found
    # may belong to another copy.
    found = re.search(rb"""^__version__ = ["']([\w.+-]+)""", Path(spec.origin).read_bytes(), re.M)
    return found[1].decode() if found else None


class _Finder:
    """Routes PARL's modules to ``MendingLoader``, if PARL is the supported version."""

    supported = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "paddle":
            # Paddle 2.6 exports its own copy of zlib's functions. A zlib loaded later binds to a
            # mix of the two, and crashes the import of gRPC or SciPy.
            import zlib  # noqa: F401
        elif name == "paddle.utils.cpp_extension":
            _silence_ccache_warning()
        elif name == "parl":
            self.supported = installed_version() == PARL_VERSION
        if not self.supported or name.partition(".")[0] != "parl":
            return None

        from oarlock.bridge.loader import MendingLoader

        spec = _find_elsewhere(name, path)
        if spec is not None and spec.origin is not None and spec.origin.endswith(".py"):
            spec.loader = MendingLoader(name, spec.origin)
        return spec


def _find_elsewhere(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    # Ask only the finders after ours: an earlier one may itself be delegating to us.
    finders = list(sys.meta_path)
    ours = [index for index, finder in enumerate(finders) if isinstance(finder, _Finder)]
    for finder in finders[ours[-1] + 1 if ours else 0 :]:
        if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path)) is not None:
            return spec
    return None


def _silence_ccache_warning() -> None:
    """Silences Paddle's warning about ccache, which nothing here uses.

    The filter is added just before the warning is raised, so that it takes precedence over others.
    """
    import warnings

    warnings.filterwarnings("ignore", "No ccache found", UserWarning, r"paddle\.")
