"""Algorithms define losses and updates on tensors."""

from oarlock.algorithms.a2c import A2C
from oarlock.algorithms.base import Algorithm
from oarlock.algorithms.batch import Losses
from oarlock.algorithms.ddpg import DDPG
from oarlock.algorithms.maddpg import MADDPG
from oarlock.algorithms.ppo import PPO
from oarlock.algorithms.sac import SAC
from oarlock.algorithms.td3 import MATD3, TD3

__all__ = ["A2C", "DDPG", "MADDPG", "MATD3", "PPO", "SAC", "TD3", "Algorithm", "Losses"]
