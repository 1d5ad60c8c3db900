# MADDPG: two agents hide their goal from a third (continuous actions)
extends: maddpg-adversary
env:
  kwargs: {continuous_actions: true}
noise: {sigma: 0.5}
