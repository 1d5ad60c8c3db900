# PPO: Pong on a CPU, with small frames and a small network
algorithm: ppo
# a2c-pong says why the frames and the network are as they are.
env:
  id: PongNoFrameskip-v4
  kwargs: {frame_size: 42, frame_rows: [6, 40], terminal_on_point_loss: true}
  copies: 16
total_steps: 800_000
convolutions: [[16, 4, 2], [32, 4, 2]]
hidden: [256]
normalise_features: true
centring_steps: 2048
frame_scale: 32
rollout_steps: 64
epochs: 3
gamma: 0.98
learning_rate: [[600_000, 0.0005], [800_000, 0]]
entropy_bonus: {start: 0.01, end: 0.005}
eval: {every: 0, episodes: 30, max_steps: 27_000}
normalise_values: false
