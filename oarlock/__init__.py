"""Oarlock: single- and multi-agent reinforcement learning on PaddlePaddle and PARL."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oarlock import bridge
from oarlock.errors import ClusterError, InputError

if TYPE_CHECKING:
    from oarlock.agents import Agent
    from oarlock.algorithms import Algorithm
    from oarlock.backend.device import configure, tensor
    from oarlock.compiler import compile, eager
    from oarlock.envs.compiled import CompiledEnv, CompiledGame
    from oarlock.models import Model
    from oarlock.policies.policy import Policy, load
    from oarlock.policies.scoring import evaluate
    from oarlock.runs.run import Run
    from oarlock.training.callbacks import Report
    from oarlock.training.start import resume, train

__version__ = "0.3.0"
__all__ = [
    "Agent",
    "Algorithm",
    "ClusterError",
    "CompiledEnv",
    "CompiledGame",
    "InputError",
    "Model",
    "Policy",
    "Report",
    "Run",
    "compile",
    "configure",
    "eager",
    "evaluate",
    "load",
    "resume",
    "tensor",
    "train",
]

# Imported at first use: Paddle takes two seconds, which `oarlock --help` must not pay.
_HOMES = {
    "Agent": "agents",
    "Algorithm": "algorithms",
    "CompiledEnv": "envs.compiled",
    "CompiledGame": "envs.compiled",
    "Model": "models",
    "Policy": "policies.policy",
    "Report": "training.callbacks",
    "Run": "runs.run",
    "compile": "compiler",
    "configure": "backend.device",
    "eager": "compiler",
    "evaluate": "policies.scoring",
    "load": "policies.policy",
    "resume": "training.start",
    "tensor": "backend.device",
    "train": "training.start",
}
_MODULES = (
    *("agents", "algorithms", "config", "envs", "models", "optim", "recipes", "replay"),
    *("sampling", "schedules", "state", "testing"),
)

# In a clone without symbolic links, four of the subpackages lie only beside this folder.
if not Path(__file__).with_name("agents").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

bridge.install()


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"oarlock.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'oarlock' has no attribute {name!r}")
    # Kept, since `oarlock.tensor` is looked up in hot loops.
    globals()[name] = getattr(importlib.import_module(f"oarlock.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
