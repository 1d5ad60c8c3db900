"""Algorithms define losses and updates on tensors."""

from oarlock.algorithms.a2c import A2C
from oarlock.algorithms.base import Algorithm
from oarlock.algorithms.batch import Losses
from oarlock.algorithms.ddpg import DDPG
from oarlock.algorithms.maddpg import MADDPG
from oarlock.algorithms.ppo import PPO
from oarlock.algorithms.returns import generalised_advantages, lambda_returns
from oarlock.algorithms.sac import SAC
from oarlock.algorithms.td3 import MATD3, TD3

# isort: split
from oarlock.algorithms.mappo import IPPO, MAPPO  # built on the names above, as a user's would be

__all__ = [
    "A2C",
    "DDPG",
    "IPPO",
    "MADDPG",
    "MAPPO",
    "MATD3",
    "PPO",
    "SAC",
    "TD3",
    "Algorithm",
    "Losses",
    "generalised_advantages",
    "lambda_returns",
]
