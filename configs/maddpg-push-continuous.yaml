# MADDPG: one agent keeps another from its goal (continuous actions)
extends: maddpg-push
env:
  kwargs: {continuous_actions: true}
noise: {sigma: 0.5}
