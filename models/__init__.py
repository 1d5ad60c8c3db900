"""Models define networks."""

from oarlock.models.actor_critic import DDPGModel, MADDPGModel, SACModel
from oarlock.models.base import Model
from oarlock.models.conv import ConvNet
from oarlock.models.mlp import MLP, StackedMLP
from oarlock.models.policy_value import A2CModel, AtariModel

__all__ = [
    "MLP",
    "A2CModel",
    "AtariModel",
    "ConvNet",
    "DDPGModel",
    "MADDPGModel",
    "Model",
    "SACModel",
    "StackedMLP",
]
