"""The tuned CPU path. Each operation has a twin on stock Paddle operators, for GPUs and tests."""
