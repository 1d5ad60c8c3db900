# Recurrent PPO: balance a pole without seeing velocities
algorithm: ppo
env: {id: "hidden_velocity.py:make", kwargs: {task: CartPole-v1}, copies: 16}
total_steps: 200_000
recurrent: 32
hidden: [32]
rollout_steps: 32
gamma: 0.98
normalise_values: true
learning_rate: {start: 0.003, end: 0}
entropy_bonus: 0
epochs: 8
minibatches: 2
