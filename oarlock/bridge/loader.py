"""Loads a PARL module with its patches applied. No other code sees the substituted imports."""

import builtins
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from oarlock.bridge.patches import PATCHES, Patch

# What PARL's cluster code imports and Oarlock does not require: module name to pip's name.
CLUSTER_PACKAGES = {
    "click": "click",
    "cloudpickle": "cloudpickle",
    "flask": "flask",
    "flask_cors": "flask-cors",
    "grpc": "grpcio",
    "psutil": "psutil",
    "requests": "requests",
    "zmq": "pyzmq",
}


class MendingLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        # Where the installer left no bytecode, compiling warns of old escape sequences.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SyntaxWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            return super().get_code(fullname)

    def exec_module(self, module: ModuleType) -> None:
        patch = PATCHES.get(self.name, Patch())
        if patch.imports:
            # An import statement calls the __import__ of its own module's builtins, so a
            # substitute reaches this module alone and never enters sys.modules.
            private = {**vars(builtins), "__import__": _substituting(patch.imports)}
            vars(module)["__builtins__"] = private
        try:
            (patch.instead or super().exec_module)(module)
        except ModuleNotFoundError as error:
            if error.name not in CLUSTER_PACKAGES:
                raise
            raise ModuleNotFoundError(
                f"PARL's cluster code needs {CLUSTER_PACKAGES[error.name]}. Add all that it "
                f"needs with: pip install {' '.join(CLUSTER_PACKAGES.values())}",
                name=error.name,
            ) from None
        if patch.after:
            patch.after(module)


def _substituting(substitutes: Mapping[str, Callable[[], object]]) -> Callable[..., Any]:
    def private_import(
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        # `import a.b` binds a, whereas `from a.b import c` reads a.b.
        wanted = name if fromlist else name.partition(".")[0]
        if level == 0 and wanted in substitutes:
            return substitutes[wanted]()
        return builtins.__import__(name, globals, locals, fromlist or (), level)

    return private_import
