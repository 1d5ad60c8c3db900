# MADDPG: a speaker names a landmark, and a listener goes there (continuous actions)
algorithm: maddpg
env:
  id: simple_speaker_listener
  kwargs: {continuous_actions: true}
  copies: 50
total_steps: 200_000
gamma: 0.9
tau: 0.02
actor_lr: {start: 0.002, end: 0}
critic_lr: {start: 0.003, end: 0}
batch_size: 256
warmup_steps: 5000
updates_per_step: 0.02
replay: {capacity: 20_000}  # short: old messages no longer mean what they did
noise: {sigma: 0.5}
