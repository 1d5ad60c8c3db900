"""Models define networks."""

from oarlock.backend.padding import image_padding
from oarlock.models.actions import ActionHead
from oarlock.models.actor import ActorModel
from oarlock.models.actor_critic import DDPGModel, MADDPGModel, SACModel
from oarlock.models.base import Model, TeamModel
from oarlock.models.conv import ConvNet
from oarlock.models.distributions import Distribution
from oarlock.models.mixers import Mixer
from oarlock.models.mlp import MLP, Seed, StackedMLP
from oarlock.models.network import Images, Network
from oarlock.models.normalised_critics import CrossQModel
from oarlock.models.policy_value import A2CModel, AtariModel, BoardModel
from oarlock.models.protocols import ActorCritic, PolicyValue, QNetwork, adapted
from oarlock.models.q_network import DQNModel, QMIXModel
from oarlock.models.team_policy_value import MAPPOModel, central_critics

__all__ = [
    "MLP",
    "A2CModel",
    "ActionHead",
    "ActorCritic",
    "ActorModel",
    "AtariModel",
    "BoardModel",
    "ConvNet",
    "CrossQModel",
    "DDPGModel",
    "DQNModel",
    "Distribution",
    "Images",
    "MADDPGModel",
    "MAPPOModel",
    "Mixer",
    "Model",
    "Network",
    "PolicyValue",
    "QMIXModel",
    "QNetwork",
    "SACModel",
    "Seed",
    "StackedMLP",
    "TeamModel",
    "adapted",
    "central_critics",
    "image_padding",
]
