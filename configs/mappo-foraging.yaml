# MAPPO: two players must load each of two foods together (Level-Based Foraging, tuned for a CPU)
algorithm: mappo
env: {id: Foraging-8x8-2p-2f-coop-v3, copies: 256, common_reward: sum}
total_steps: 3_000_000
share_actor: true
rollout_steps: 16
gamma: 0.95
gae_lambda: 0.8
learning_rate: {start: 0.003, end: 0}
entropy_bonus: 0.01
value_clip: null
epochs: 2
minibatches: 4
eval: {every: 500_000, episodes: 100, sample: true}  # EPyMARL also scores the sampled policy
