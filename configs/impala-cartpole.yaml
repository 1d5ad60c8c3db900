# IMPALA: balance a pole on a cart, in process or on a cluster (add cluster.workers=4)
algorithm: impala
env:
  id: CartPole-v1
  copies: 20
total_steps: 300_000
rollout_steps: 10
gae_lambda: 0.9
normalise_values: false
normalise_advantages: false
reward_scale: 0.1
# The critic must learn faster than the policy: see a2c-cartpole. Each update reaches the workers
# several updates late, so the steps are smaller than there.
learning_rate: {start: 0.003, end: 0}
epsilon: 0.04
value_weight: 40
max_grad_norm: null
entropy_bonus: 0
