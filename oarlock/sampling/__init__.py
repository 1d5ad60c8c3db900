"""Playing an agent in a batch of envs, to learn or to be scored."""

from oarlock.sampling.evaluation import evaluate
from oarlock.sampling.experience import Experience, mask_absent, over_time

__all__ = ["Experience", "evaluate", "mask_absent", "over_time"]
