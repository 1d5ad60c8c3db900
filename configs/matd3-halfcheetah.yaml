# MATD3: two agents, one for each leg, make the cheetah run (MaMuJoCo; needs the mamujoco extra)
algorithm: matd3
env:
  id: gymnasium_robotics.mamujoco_v1:parallel_env
  kwargs: {scenario: HalfCheetah, agent_conf: 2x3}
  state: true
  copies: 4
total_steps: 1_000_000
hidden: [128, 128]
gamma: 0.99
tau: 0.01
actor_lr: {start: 0.001, end: 0.0001}
critic_lr: {start: 0.001, end: 0.0001}
updates_per_step: 0.25
noise: {sigma: 0.1}
eval: {episodes: 5}
normalise_rewards: false
replay: {n_step: 1}
