# Recurrent PPO: swing a pendulum up without seeing its speed
algorithm: ppo
env: {id: "hidden_velocity.py:make", kwargs: {task: Pendulum-v1}, copies: 16}
total_steps: 300_000
recurrent: 32
hidden: [32]
rollout_steps: 64
gamma: 0.95
normalise_values: true
learning_rate: {start: 0.003, end: 0}
entropy_bonus: 0
epochs: 8
minibatches: 4
