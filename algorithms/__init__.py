"""Algorithms define losses and updates on tensors."""

from oarlock.algorithms.a2c import A2C
from oarlock.algorithms.base import Algorithm
from oarlock.algorithms.batch import Batch, Losses, Metrics
from oarlock.algorithms.bc import BC
from oarlock.algorithms.crossq import CrossQ
from oarlock.algorithms.ddpg import DDPG
from oarlock.algorithms.dqn import DQN
from oarlock.algorithms.impala import IMPALA
from oarlock.algorithms.maddpg import MADDPG
from oarlock.algorithms.mappo import IPPO, MAPPO
from oarlock.algorithms.on_policy import OnPolicyAlgorithm
from oarlock.algorithms.ppo import PPO
from oarlock.algorithms.qmix import IQL, QMIX, VDN
from oarlock.algorithms.returns import (
    generalised_advantages,
    lambda_returns,
    n_step_returns,
    vtrace,
)
from oarlock.algorithms.sac import SAC
from oarlock.algorithms.td3 import MATD3, TD3
from oarlock.algorithms.td3bc import TD3BC

# isort: split
# These come last, as they are built from the public names above.
from oarlock.algorithms.happo import HAPPO
from oarlock.algorithms.pqn import PQN
from oarlock.algorithms.qplex import QPLEX

__all__ = [
    "A2C",
    "BC",
    "DDPG",
    "DQN",
    "HAPPO",
    "IMPALA",
    "IPPO",
    "IQL",
    "MADDPG",
    "MAPPO",
    "MATD3",
    "PPO",
    "PQN",
    "QMIX",
    "QPLEX",
    "SAC",
    "TD3",
    "TD3BC",
    "VDN",
    "Algorithm",
    "Batch",
    "CrossQ",
    "Losses",
    "Metrics",
    "OnPolicyAlgorithm",
    "generalised_advantages",
    "lambda_returns",
    "n_step_returns",
    "vtrace",
]
