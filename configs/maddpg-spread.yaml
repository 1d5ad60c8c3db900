# MADDPG: three agents cover three landmarks (continuous actions, tuned for a CPU)
algorithm: maddpg
env:
  id: simple_spread
  kwargs: {continuous_actions: true}
  copies: 200
total_steps: 700_000
share_actor: true
gamma: 0.8
tau: 0.05
actor_lr: {start: 0.002, end: 0, hold: 0.6}
critic_lr: {start: 0.003, end: 0, hold: 0.6}
max_grad_norm: 0.5
batch_size: 64
updates_per_step: 0.035
noise: {sigma: 0.8}
replay: {capacity: 200_000}
eval: {episodes: 50}
normalise_rewards: false
