# PPO: balance a pole on a cart
algorithm: ppo
env: {id: CartPole-v1}
total_steps: 100_000
