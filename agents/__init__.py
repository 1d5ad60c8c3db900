"""Agents take and give NumPy arrays, explore, and follow schedules."""

from oarlock.agents.a2c import A2CAgent, PPOAgent
from oarlock.agents.base import Agent
from oarlock.agents.ddpg import DDPGAgent, GaussianNoise, MADDPGAgent, OUNoise
from oarlock.agents.dqn import DQNAgent
from oarlock.agents.impala import IMPALAAgent
from oarlock.agents.normaliser import Normaliser
from oarlock.agents.off_policy import OffPolicyAgent
from oarlock.algorithms.returns import generalised_advantages
from oarlock.learners.base import Learner
from oarlock.learners.replay import ReplayLearner
from oarlock.learners.rollout import RolloutLearner
from oarlock.learners.vtrace import VTraceLearner

__all__ = [
    "A2CAgent",
    "Agent",
    "DDPGAgent",
    "DQNAgent",
    "GaussianNoise",
    "IMPALAAgent",
    "Learner",
    "MADDPGAgent",
    "Normaliser",
    "OUNoise",
    "OffPolicyAgent",
    "PPOAgent",
    "ReplayLearner",
    "RolloutLearner",
    "VTraceLearner",
    "generalised_advantages",
]
