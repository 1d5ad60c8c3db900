"""Learners stand between the trainer and an Agent: they decide when, and on what, it learns."""
