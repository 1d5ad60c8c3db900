# Independent DDPG: collectors bring treasure to moving banks (continuous actions)
extends: iddpg-collect-treasure
env:
  kwargs: {continuous_actions: true}
noise: {sigma: 0.8}
