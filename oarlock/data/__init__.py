"""Logged steps: reading them as people have them, and drawing batches from them."""
