# SAC from pixels: steer one square onto another
algorithm: sac
env: {id: "reach_env.py:Reach", copies: 4}
total_steps: 24_000
hidden: [64, 64]
convolutions: [[8, 4, 2], [16, 4, 2]]
gamma: 0.8
batch_size: 64
updates_per_step: 0.25
actor_lr: 0.001
critic_lr: 0.001
replay: {n_step: 1}
