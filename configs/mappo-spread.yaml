# MAPPO: three agents cover three landmarks (continuous actions, tuned for a CPU)
algorithm: mappo
env:
  id: simple_spread
  kwargs: {continuous_actions: true}
  copies: 128
total_steps: 20_000_000
share_actor: true
rollout_steps: 25
gamma: 0.82
gae_lambda: 0.2
learning_rate: {start: 0.003, end: 0}
entropy_bonus: 0.006
bounds_weight: 0  # the best pushes are at their bounds
epochs: 2
minibatches: 6
eval: {episodes: 50}
