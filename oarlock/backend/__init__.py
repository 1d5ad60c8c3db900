"""Devices, threads, memory, and every private call into Paddle and numba."""
