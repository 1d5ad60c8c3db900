"""Saving and restoring an object's state, with no pickle."""

from oarlock.state.base import Stateful
from oarlock.state.fields import Names

__all__ = ["Names", "Stateful"]
