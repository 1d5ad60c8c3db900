# A2C: balance a pole on a cart
algorithm: a2c
env: {id: CartPole-v1}
total_steps: 150_000
learning_rate: {start: 0.001, end: 0}  # at twice this, some seeds fall back late in the run
