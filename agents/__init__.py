"""Agents take and give NumPy arrays, and explore. Learners decide when they learn, and on what."""

from oarlock.agents.a2c import A2CAgent, IMPALAAgent, PPOAgent
from oarlock.agents.base import Agent
from oarlock.agents.batching import Passes
from oarlock.agents.ddpg import DDPGAgent, MADDPGAgent
from oarlock.agents.dqn import DQNAgent
from oarlock.agents.exploration import ActionNoise, EpsilonGreedy, Exploration, Sampling
from oarlock.agents.exploring import ExploringAgent
from oarlock.agents.learners.base import Learner, LoggedSteps
from oarlock.agents.learners.hindsight import Hindsight
from oarlock.agents.learners.offline import OfflineLearner
from oarlock.agents.learners.replay import ReplayLearner
from oarlock.agents.learners.rollout import RolloutLearner
from oarlock.agents.learners.targets import GAE, Rollout, VTraceInputs
from oarlock.agents.noise import GaussianNoise, OUNoise
from oarlock.agents.normalisers import Normaliser
from oarlock.agents.off_policy import OffPolicyAgent
from oarlock.algorithms.returns import generalised_advantages

__all__ = [
    "GAE",
    "A2CAgent",
    "ActionNoise",
    "Agent",
    "DDPGAgent",
    "DQNAgent",
    "EpsilonGreedy",
    "Exploration",
    "ExploringAgent",
    "GaussianNoise",
    "Hindsight",
    "IMPALAAgent",
    "Learner",
    "LoggedSteps",
    "MADDPGAgent",
    "Normaliser",
    "OUNoise",
    "OffPolicyAgent",
    "OfflineLearner",
    "PPOAgent",
    "Passes",
    "ReplayLearner",
    "Rollout",
    "RolloutLearner",
    "Sampling",
    "VTraceInputs",
    "generalised_advantages",
]
