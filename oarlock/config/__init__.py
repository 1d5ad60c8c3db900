"""Typed configs: the keys that every algorithm has, and how a file becomes a checked config."""

import importlib
from typing import TYPE_CHECKING, Any

from oarlock.config.schema import Config
from oarlock.config.sections import Section
from oarlock.config.values import Count, Number, ScheduleSpec

if TYPE_CHECKING:
    from oarlock.recipes.off_policy import OffPolicyConfig
    from oarlock.recipes.on_policy import OnPolicyConfig

__all__ = [
    "Config",
    "Count",
    "Number",
    "OffPolicyConfig",
    "OnPolicyConfig",
    "ScheduleSpec",
    "Section",
]

# Imported at first use, since the recipes are built on this package.
_RECIPES = {"OffPolicyConfig": "off_policy", "OnPolicyConfig": "on_policy"}


def __getattr__(name: str) -> Any:
    if name not in _RECIPES:
        raise AttributeError(f"module 'oarlock.config' has no attribute {name!r}")
    return getattr(importlib.import_module(f"oarlock.recipes.{_RECIPES[name]}"), name)
