# MADDPG: two rackets keep a ball in play
algorithm: maddpg
env:
  id: tennis_env.py:Tennis
  copies: 20
total_steps: 150_000
gamma: 0.97
actor_lr: {start: 0.001, end: 0}
critic_lr: {start: 0.001, end: 0}
warmup_steps: 10_000
updates_per_step: 0.05
noise: {kind: ou, sigma: 0.3, theta: 0.3, scale: {start: 1, end: 0.2}}
replay: {n_step: 5, prioritised: true}
checkpoint: {every: 30_000}
