# MADDPG: three predators chase a faster prey (continuous actions)
extends: maddpg-tag
env:
  kwargs: {continuous_actions: true}
noise: {sigma: 0.5}
# Without these, the prey does no better than random play.
normalise_rewards: false
replay: {n_step: 1}
