"""Algorithms define losses and updates on tensors."""

from oarlock.algorithms.base import Algorithm
from oarlock.algorithms.ddpg import DDPG
from oarlock.algorithms.maddpg import MADDPG
from oarlock.algorithms.td3 import MATD3, TD3

__all__ = ["DDPG", "MADDPG", "MATD3", "TD3", "Algorithm"]
