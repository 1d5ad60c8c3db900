# MADDPG: agents circle a landmark (discrete actions)
algorithm: maddpg
env:
  id: simple_formation
  copies: 20
total_steps: 40_000
share_actor: true
batch_size: 256
warmup_steps: 5000
updates_per_step: 0.05
