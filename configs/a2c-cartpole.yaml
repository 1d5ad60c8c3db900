# A2C: balance a pole on a cart
algorithm: a2c
env:
  id: CartPole-v1
  copies: 20
total_steps: 150_000
rollout_steps: 10
gae_lambda: 0.9
normalise_values: false  # with both normalised, some seeds fall back late in the run
normalise_advantages: false
reward_scale: 0.1
# The critic must learn faster than the policy. Under Adam's epsilon the policy's small gradients
# make small steps, and none once the pole stays up; the critic's are weighted far above it.
learning_rate: {start: 0.005, end: 0}
epsilon: 0.04
value_weight: 40
max_grad_norm: null
entropy_bonus: 0
