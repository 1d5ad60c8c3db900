"""Agents take and give NumPy arrays, explore, and follow schedules."""

from oarlock.agents.base import Agent
from oarlock.agents.ddpg import DDPGAgent, MADDPGAgent
from oarlock.agents.learner import Learner, ReplayLearner
from oarlock.agents.noise import GaussianNoise, OUNoise
from oarlock.agents.normaliser import Normaliser

__all__ = [
    "Agent",
    "DDPGAgent",
    "GaussianNoise",
    "Learner",
    "MADDPGAgent",
    "Normaliser",
    "OUNoise",
    "ReplayLearner",
]
