# DDPG with OU noise: rock an underpowered car up a hill
algorithm: ddpg
env:
  id: MountainCarContinuous-v0
  copies: 2
total_steps: 50_000
hidden: [64, 64]
# White noise only shakes the car, so there is no random warm-up: slow pushes find the flag.
warmup_steps: 0
updates_per_step: 0.5
noise:
  kind: ou
  sigma: 0.3
  theta: 0.05
  scale: {start: 1, end: 0.3}
replay: {n_step: 5}
hold_steps: 1
