# MADDPG: three agents cover three landmarks (continuous actions, tuned for a CPU)
algorithm: maddpg
env:
  id: simple_spread
  kwargs: {continuous_actions: true}
  copies: 50
total_steps: 750_000
share_actor: true
gamma: 0.85
actor_lr: {start: 0.002, end: 0}
critic_lr: {start: 0.003, end: 0}
batch_size: 128
updates_per_step: 0.04
noise: {sigma: 0.6}
replay: {capacity: 500_000}
eval: {episodes: 50}
normalise_rewards: false  # normalised, it scores 0.15 less
