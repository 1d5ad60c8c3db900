# MADDPG: three predators chase a faster prey (continuous actions)
extends: maddpg-tag
env:
  kwargs: {continuous_actions: true}
noise: {sigma: 0.5}
