"""Models define networks."""

from oarlock.models.actor_critic import DDPGModel, MADDPGModel
from oarlock.models.base import Model
from oarlock.models.mlp import MLP, StackedMLP

__all__ = ["MLP", "DDPGModel", "MADDPGModel", "Model", "StackedMLP"]
