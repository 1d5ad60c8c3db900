"""Writes a policy as a model that runs without Oarlock."""
