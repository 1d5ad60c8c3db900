# Recurrent PPO: swing a pendulum up without seeing its speed
algorithm: ppo
env: {id: "hidden_velocity.py:make", kwargs: {task: Pendulum-v1}, copies: 16}
total_steps: 400_000
recurrent: 32
hidden: [32]
rollout_steps: 200
gamma: 0.98
normalise_values: true
learning_rate: {start: 0.003, end: 0}
entropy_bonus: 0
epochs: 6
minibatches: 8
gae_lambda: 0.9
