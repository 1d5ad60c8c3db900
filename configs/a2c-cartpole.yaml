# A2C: balance a pole on a cart
algorithm: a2c
env: {id: CartPole-v1}
total_steps: 150_000
# Without these, more seeds fall back late in the run. The critic must learn faster than the policy:
# under Adam's epsilon the policy's small gradients make small steps, and the critic's do not.
learning_rate: {start: 0.003, end: 0}
epsilon: 0.01
value_weight: 10
max_grad_norm: null
