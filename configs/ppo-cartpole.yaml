# PPO: balance a pole on a cart
algorithm: ppo
env:
  id: CartPole-v1
  copies: 10
total_steps: 60_000
rollout_steps: 50
gamma: 0.98
entropy_bonus: 0
