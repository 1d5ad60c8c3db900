"""Typed configs: the keys that every algorithm has, and how a file becomes a checked config."""

from oarlock.config.schema import Config, Section
from oarlock.config.values import Count, Number, ScheduleSpec

__all__ = ["Config", "Count", "Number", "ScheduleSpec", "Section"]
