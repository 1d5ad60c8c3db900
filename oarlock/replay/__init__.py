"""Experience replay: storage, the rule that samples it, and n-step returns. No Paddle here."""

from oarlock.replay.buffer import ReplayBuffer
from oarlock.replay.n_step import NStepWindow
from oarlock.replay.prioritised import PrioritisedReplayBuffer
from oarlock.replay.sequences import SequenceReplayBuffer

__all__ = ["NStepWindow", "PrioritisedReplayBuffer", "ReplayBuffer", "SequenceReplayBuffer"]
