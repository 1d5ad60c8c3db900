"""Lets the modules of 0.1.0 that have moved be imported by the names that they had."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False  # importing typing would slow every ``import oarlock``
if TYPE_CHECKING:
    from types import ModuleType

HOMES = {
    "oarlock.agents.learner": "oarlock.learners.replay",
    "oarlock.agents.noise": "oarlock.agents.ddpg",
    "oarlock.agents.rollout_learner": "oarlock.learners.rollout",
    "oarlock.compiled": "oarlock.backend.compiled",
    "oarlock.device": "oarlock.backend.device",
    "oarlock.doctor": "oarlock.cli.doctor",
    "oarlock.experience": "oarlock.sampling.experience",
    "oarlock.limits": "oarlock.backend.limits",
    "oarlock.policy": "oarlock.policies.policy",
    "oarlock.sampling.joining": "oarlock.cluster.joining",
    "oarlock.sampling.remote": "oarlock.cluster.remote",
    "oarlock.threads": "oarlock.backend.threads",
    "oarlock.training.changes": "oarlock.runs.changes",
    "oarlock.training.checkpoints": "oarlock.runs.checkpoints",
    "oarlock.training.claim": "oarlock.runs.claim",
    "oarlock.training.journal": "oarlock.runs.journal",
    "oarlock.training.own_code": "oarlock.runs.own_code",
    "oarlock.training.run": "oarlock.runs.run",
    "oarlock.training.storage": "oarlock.runs.storage",
    "oarlock.versions": "oarlock.runs.versions",
}


class _Finder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in HOMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(HOMES[module.__name__])


def install() -> None:
    sys.meta_path.append(_Finder())
