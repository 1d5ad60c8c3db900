# MAPPO: two agents, one for each leg, make the cheetah run (MaMuJoCo; needs the mamujoco extra)
algorithm: mappo
env:
  id: gymnasium_robotics.mamujoco_v1:parallel_env
  kwargs: {scenario: HalfCheetah, agent_conf: 2x3}
  state: true
  copies: 8
total_steps: 1_000_000
hidden: [128, 128]
rollout_steps: 256
gamma: 0.98
gae_lambda: 0.9
learning_rate: {start: 0.0005, end: 0}
entropy_bonus: 0
epochs: 10
minibatches: 8
eval: {episodes: 5}
bounds_weight: 0
