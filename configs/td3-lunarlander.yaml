# TD3: land on the moon with two throttles (needs the box2d extra)
algorithm: td3
env:
  id: LunarLanderContinuous-v3
  copies: 4
total_steps: 200_000
batch_size: 256
actor_lr: {start: 0.001, end: 0}
critic_lr: {start: 0.001, end: 0}
warmup_steps: 10_000
updates_per_step: 0.5
replay: {n_step: 3}
