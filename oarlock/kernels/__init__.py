"""Tuned CPU kernels. Each has an equivalent in stock Paddle operators, for GPUs and tests."""
