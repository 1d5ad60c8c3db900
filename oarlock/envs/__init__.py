"""Batches of environments behind one interface. Nothing here imports Paddle."""

from oarlock.envs.batch import EnvBatch
from oarlock.envs.gymnasium_batch import GymnasiumBatch
from oarlock.envs.make import make_envs
from oarlock.envs.pettingzoo_batch import PettingZooBatch
from oarlock.envs.steps import Observation, Step
from oarlock.envs.team import ActionShape, Image, Team

__all__ = [
    "ActionShape",
    "EnvBatch",
    "GymnasiumBatch",
    "Image",
    "Observation",
    "PettingZooBatch",
    "Step",
    "Team",
    "make_envs",
]
