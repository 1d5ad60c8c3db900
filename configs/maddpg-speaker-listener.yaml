# MADDPG: a speaker names a landmark, and a listener goes there (discrete actions)
algorithm: maddpg
env:
  id: simple_speaker_listener
  copies: 50
total_steps: 500_000
critic_hidden: [128, 128]
gamma: 0.85
tau: 0.02
actor_lr: {start: 0.002, end: 0}
critic_lr: {start: 0.003, end: 0}
batch_size: 256
warmup_steps: 2000
updates_per_step: 0.02
# The last few centimetres are worth little reward, and a squared loss would ignore them.
critic_loss: huber
reward_scale: 20
logit_penalty: 0.02  # keeps the speaker trying all three messages
noise: {scale: 0.5}
replay: {capacity: 20_000}  # short: old messages no longer mean what they did
