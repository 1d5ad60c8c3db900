# MADDPG: collectors bring treasure to moving banks (discrete actions)
algorithm: maddpg
env:
  id: collect_treasure
  copies: 20
total_steps: 40_000
share_actor: true
gamma: 0.9
tau: 0.02
actor_lr: {start: 0.002, end: 0}
critic_lr: {start: 0.003, end: 0}
batch_size: 256
warmup_steps: 5000
updates_per_step: 0.05
