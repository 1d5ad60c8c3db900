# MAPPO: three agents cover three landmarks (continuous actions, tuned for a CPU)
algorithm: mappo
env:
  id: simple_spread
  kwargs: {continuous_actions: true}
  copies: 128
total_steps: 6_000_000
share_actor: true
rollout_steps: 25
gamma: 0.9
gae_lambda: 0.8
learning_rate: {start: 0.002, end: 0}
entropy_bonus: 0
epochs: 3
minibatches: 4
eval: {episodes: 50}
