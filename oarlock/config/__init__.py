"""Typed configs: the keys that every algorithm has, and how a file becomes a checked config."""

import importlib
from typing import TYPE_CHECKING, Any

from oarlock.config.schema import Config
from oarlock.config.sections import Section
from oarlock.config.shared_keys import Epsilon, Widths
from oarlock.config.values import Count, Number, ScheduleSpec

if TYPE_CHECKING:
    from oarlock.config.model_keys import ModelConfig
    from oarlock.config.off_policy import OffPolicyConfig
    from oarlock.config.on_policy import OnPolicyConfig, RolloutConfig
    from oarlock.config.rules import Task

__all__ = [
    "Config",
    "Count",
    "Epsilon",
    "ModelConfig",
    "Number",
    "OffPolicyConfig",
    "OnPolicyConfig",
    "RolloutConfig",
    "ScheduleSpec",
    "Section",
    "Task",
    "Widths",
]

# These are imported at first use, so that a command that needs no algorithm starts sooner.
_HOMES = {"ModelConfig": "model_keys", "OffPolicyConfig": "off_policy"}
_HOMES |= {"OnPolicyConfig": "on_policy", "RolloutConfig": "on_policy", "Task": "rules"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oarlock.config' has no attribute {name!r}")
    return getattr(importlib.import_module(f"oarlock.config.{_HOMES[name]}"), name)
