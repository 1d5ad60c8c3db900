# MADDPG: a pack with a leader hunts among forests (continuous actions)
extends: maddpg-world-comm
env:
  kwargs: {continuous_actions: true}
noise: {sigma: 0.5}
