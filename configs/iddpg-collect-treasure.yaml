# Independent DDPG: collectors bring treasure to moving banks (discrete actions)
algorithm: iddpg
env:
  id: collect_treasure
  # mpe2 makes about 150 steps a second here. From so few, a critic of all 684 observed values
  # learns only noise, so each agent sees just what is nearest, and has its own critic.
  kwargs: {num_agent_neighbors: 1, num_landmark_neighbors: 1}
  copies: 20
total_steps: 40_000
share_actor: true
hidden: [32, 32]
critic_hidden: [64, 64]
gamma: 0.85
actor_lr: {start: 0.001, end: 0}
critic_lr: {start: 0.002, end: 0}
batch_size: 256
warmup_steps: 8000
updates_per_step: 0.15
eval: {every: 0}
