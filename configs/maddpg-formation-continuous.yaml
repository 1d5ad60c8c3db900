# MADDPG: agents circle a landmark (continuous actions)
extends: maddpg-formation
env:
  kwargs: {continuous_actions: true}
noise: {sigma: 0.5}
