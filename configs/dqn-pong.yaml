# DQN: win Pong on a CPU, with small frames and a small network
algorithm: dqn
env:
  id: PongNoFrameskip-v4
  kwargs:
    frame_size: 42
    frame_rows: [6, 40]  # the court without the score, in rows that the strides cover
    terminal_on_point_loss: true
  copies: 16
total_steps: 240_000
convolutions: [[16, 4, 2], [32, 4, 2]]
hidden: [256]
normalise_features: true
frame_scale: 32
gamma: 0.98
updates_per_step: 0.125
learning_rate: [[180_000, 0.0005], [240_000, 0]]
epsilon: {start: 1, end: 0.01, steps: 50_000}
tau: 1
target_every: 200
replay: {capacity: 100_000, n_step: 5}
eval: {every: 0, episodes: 30, max_steps: 27_000}
normalise_rewards: false
hold_steps: 1
