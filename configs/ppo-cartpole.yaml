# PPO: balance a pole on a cart
algorithm: ppo
env:
  id: CartPole-v1
  copies: 10
total_steps: 100_000
rollout_steps: 50
gamma: 0.98
reward_scale: 0.05
entropy_bonus: 0
