# SAC: make the cheetah run (needs the mujoco extra)
algorithm: sac
env: {id: HalfCheetah-v5, copies: 1}
total_steps: 300_000
hidden: [256, 256]
batch_size: 256
tau: 0.005
actor_lr: {start: 0.001, end: 0.0002}
critic_lr: {start: 0.001, end: 0.0002}
eval: {episodes: 5}
normalise_rewards: false
replay: {n_step: 1}
hold_steps: 1
alpha: 0.2
