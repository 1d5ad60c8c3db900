"""Envs that are written as one copy in plain Python, and run as a compiled batch."""

from oarlock.envs.compiled.bases import CompiledEnv, CompiledGame

__all__ = ["CompiledEnv", "CompiledGame"]
