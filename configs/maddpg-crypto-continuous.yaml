# MADDPG: two agents talk past an eavesdropper (continuous actions)
extends: maddpg-crypto
env:
  kwargs: {continuous_actions: true}
noise: {sigma: 0.5}
