"""Oarlock: single- and multi-agent reinforcement learning on PaddlePaddle and PARL."""

import importlib
from typing import TYPE_CHECKING, Any

from oarlock import bridge
from oarlock.errors import ClusterError, InputError

if TYPE_CHECKING:
    from oarlock.compiler import compile
    from oarlock.device import configure, tensor
    from oarlock.policy import Policy, load
    from oarlock.training.callbacks import Report
    from oarlock.training.run import Run
    from oarlock.training.start import resume, train
    from oarlock.watch.scoring import evaluate

__version__ = "0.1.0"
__all__ = [
    "ClusterError",
    "InputError",
    "Policy",
    "Report",
    "Run",
    "compile",
    "configure",
    "evaluate",
    "load",
    "resume",
    "tensor",
    "train",
]

# Imported at first use: Paddle takes two seconds, which `oarlock --help` must not pay.
_HOMES = {
    "Policy": "policy",
    "Report": "training.callbacks",
    "Run": "training.run",
    "compile": "compiler",
    "configure": "device",
    "evaluate": "watch.scoring",
    "load": "policy",
    "resume": "training.start",
    "tensor": "device",
    "train": "training.start",
}
_MODULES = "agents algorithms config envs models optim replay sampling schedules state testing"

bridge.install()


def __getattr__(name: str) -> Any:
    if name in _MODULES.split():
        return importlib.import_module(f"oarlock.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'oarlock' has no attribute {name!r}")
    # Kept, since `oarlock.tensor` is looked up in hot loops.
    globals()[name] = getattr(importlib.import_module(f"oarlock.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
