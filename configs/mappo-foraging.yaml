# MAPPO: two players must load each of two foods together (Level-Based Foraging, tuned for a CPU)
algorithm: mappo
env: {id: Foraging-8x8-2p-2f-coop-v3, common_reward: sum}
total_steps: 3_000_000
share_actor: true
learning_rate: {start: 0.003, end: 0}
entropy_bonus: 0.01
epochs: 2
eval: {every: 500_000, episodes: 100, sample: true}  # EPyMARL also scores the sampled policy
