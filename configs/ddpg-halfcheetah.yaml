# DDPG: a MuJoCo cheetah runs (needs the mujoco extra)
algorithm: ddpg
env: {id: HalfCheetah-v5}
total_steps: 300_000
hidden: [256, 256]
batch_size: 256
tau: 0.005
actor_lr: [[200_000, 0.001], [300_000, 0.0001]]
critic_lr: [[200_000, 0.001], [300_000, 0.0001]]
noise: {sigma: 0.1}
normalise_rewards: false
replay: {n_step: 1}
hold_steps: 1
