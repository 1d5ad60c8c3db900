"""``env.processes``: the copies of a slow env, shared among processes."""

from oarlock.envs.processes.batch import in_processes

__all__ = ["in_processes"]
