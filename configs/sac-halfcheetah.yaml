# SAC: make the cheetah run (needs the mujoco extra)
algorithm: sac
env:
  id: HalfCheetah-v5
total_steps: 300_000
hidden: [256, 256]
batch_size: 256
tau: 0.005
actor_lr: {start: 0.001, end: 0.0002}
critic_lr: {start: 0.001, end: 0.0002}
warmup_steps: 10_000
eval: {episodes: 5}
