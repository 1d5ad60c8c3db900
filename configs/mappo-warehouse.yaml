# MAPPO: two robots fetch the shelves that are asked for (the robot warehouse, tuned for a CPU)
algorithm: mappo
env: {id: rware-tiny-2ag-v2, copies: 128, time_limit: 500, common_reward: sum}
total_steps: 12_000_000
share_actor: true
rollout_steps: 64
gamma: 0.99
gae_lambda: 0.9
learning_rate: {start: 0.002, end: 0}
entropy_bonus: 0.01
value_clip: null
epochs: 2
minibatches: 8
eval: {every: 2_000_000, episodes: 20, sample: true}  # EPyMARL also scores the sampled policy
