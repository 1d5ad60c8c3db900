# MADDPG: one agent goes to a landmark (continuous actions)
extends: maddpg-simple
env:
  kwargs: {continuous_actions: true}
noise: {sigma: 0.5}
