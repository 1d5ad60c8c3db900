"""Batches of environments behind one interface. Nothing here imports Paddle."""

from oarlock.envs.batch import EnvBatch, Observation, Step
from oarlock.envs.team import ActionShape, Team

__all__ = ["ActionShape", "EnvBatch", "Observation", "Step", "Team"]
