# MADDPG: three agents cover three landmarks (discrete actions, the paper's settings)
algorithm: maddpg
env:
  id: simple_spread
  copies: 500
total_steps: 625_000
hidden: [64, 64]
gamma: 0.95
tau: 0.01
actor_lr: 0.01
critic_lr: 0.01
batch_size: 1024
warmup_steps: 25_600
updates_per_step: 0.01
max_grad_norm: 0.5
logit_penalty: 0.001
normalise_obs: false
replay: {capacity: 1_000_000}
eval: {episodes: 50}
normalise_rewards: false
