# MAPPO: two robots fetch the shelves that are asked for (the robot warehouse, tuned for a CPU)
algorithm: mappo
env: {id: rware-tiny-2ag-v2, copies: 128, time_limit: 500, common_reward: sum}
total_steps: 12_000_000
share_actor: true
rollout_steps: 64
gae_lambda: 0.9
# With less, some seeds settle on a policy before their first delivery, and never make one.
entropy_bonus: {start: 0.04, end: 0.004}
epochs: 2
minibatches: 8
eval: {every: 2_000_000, episodes: 20, sample: true}  # EPyMARL also scores the sampled policy
