# MADDPG: two agents tell each other where to go (continuous actions)
extends: maddpg-reference
env:
  kwargs: {continuous_actions: true}
noise: {sigma: 0.5}
