# A2C: balance a pole on a cart
algorithm: a2c
env:
  id: CartPole-v1
  copies: 10
total_steps: 150_000
gamma: 0.98
learning_rate: {start: 0.003, end: 0}
entropy_bonus: {start: 0.01, end: 0}
