"""Runs an agent in a batch of envs, for training or evaluation."""

from oarlock.sampling.evaluation import evaluate
from oarlock.sampling.experience import Experience, mask_absent, over_time

__all__ = ["Experience", "evaluate", "mask_absent", "over_time"]
