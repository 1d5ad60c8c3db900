# DDPG: a MuJoCo cheetah runs (needs the mujoco extra)
algorithm: ddpg
env:
  id: HalfCheetah-v5
  copies: 4
total_steps: 300_000
hidden: [256, 256]
batch_size: 256
tau: 0.005
actor_lr: [[200_000, 0.001], [300_000, 0.0001]]
critic_lr: [[200_000, 0.001], [300_000, 0.0001]]
warmup_steps: 10_000
noise: {sigma: 0.1}
