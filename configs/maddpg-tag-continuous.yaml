# MADDPG: three predators chase a faster prey (continuous actions)
algorithm: maddpg
env:
  id: simple_tag
  kwargs: {continuous_actions: true}
  copies: 50
total_steps: 200_000
share_actor: true
gamma: 0.9
tau: 0.02
actor_lr: {start: 0.002, end: 0}
critic_lr: {start: 0.003, end: 0}
batch_size: 256
warmup_steps: 5000
updates_per_step: 0.02
noise: {sigma: 0.5}
