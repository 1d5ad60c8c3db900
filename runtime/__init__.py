"""Oarlock: single- and multi-agent reinforcement learning on PaddlePaddle and PARL."""

__version__ = "0.1.0"
