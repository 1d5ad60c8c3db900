"""Oarlock: single- and multi-agent reinforcement learning on PaddlePaddle and PARL."""

from oarlock.bridge import install

__version__ = "0.1.0"

install()
