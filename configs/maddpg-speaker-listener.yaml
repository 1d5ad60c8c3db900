# MADDPG: a speaker names a landmark, and a listener goes there (discrete actions)
algorithm: maddpg
env:
  id: simple_speaker_listener
  copies: 50
total_steps: 400_000
gamma: 0.85
tau: 0.02
actor_lr: {start: 0.002, end: 0}
critic_lr: {start: 0.003, end: 0}
batch_size: 256
warmup_steps: 10_000
updates_per_step: 0.02
