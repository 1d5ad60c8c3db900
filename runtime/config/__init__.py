"""Typed configs: the keys that every algorithm has, and how a file becomes a checked config."""

from oarlock.config.schema import Config, Count, Number, ScheduleSpec, Section

__all__ = ["Config", "Count", "Number", "ScheduleSpec", "Section"]
