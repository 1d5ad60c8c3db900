# MADDPG: agents line up between two landmarks (continuous actions)
extends: maddpg-line
env:
  kwargs: {continuous_actions: true}
noise: {sigma: 0.5}
