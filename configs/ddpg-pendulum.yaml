# DDPG: swing a pendulum up and hold it
algorithm: ddpg
env:
  id: Pendulum-v1
total_steps: 20_000
hidden: [256, 256]
batch_size: 256
updates_per_step: 1
gamma: 0.98
noise: {sigma: 0.1}
