"""Models define networks."""

from oarlock.backend.padding import image_padding
from oarlock.models.actions import ActionHead
from oarlock.models.actor_critic import DDPGModel, MADDPGModel, SACModel
from oarlock.models.base import Model
from oarlock.models.conv import ConvNet
from oarlock.models.distributions import Distribution
from oarlock.models.mlp import MLP, StackedMLP
from oarlock.models.network import Network
from oarlock.models.policy_value import A2CModel, AtariModel
from oarlock.models.q_network import DQNModel, QMIXModel
from oarlock.models.team_policy_value import MAPPOModel

__all__ = [
    "MLP",
    "A2CModel",
    "ActionHead",
    "AtariModel",
    "ConvNet",
    "DDPGModel",
    "DQNModel",
    "Distribution",
    "MADDPGModel",
    "MAPPOModel",
    "Model",
    "Network",
    "QMIXModel",
    "SACModel",
    "StackedMLP",
    "image_padding",
]
