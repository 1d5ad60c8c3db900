"""Playing an agent in a batch of envs, to learn or to be scored."""

from oarlock.experience import mask_absent
from oarlock.sampling.evaluation import evaluate

__all__ = ["evaluate", "mask_absent"]
