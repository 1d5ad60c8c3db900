# A2C: win Pong on a CPU, with small frames and a small network
algorithm: a2c
env:
  id: PongNoFrameskip-v4
  kwargs: {frame_size: 42}
  copies: 16
total_steps: 1_200_000
convolutions: [[16, 4, 2], [32, 4, 2]]
hidden: [256]
# Without the background, the ball and the bats are all that the network sees.
centring_steps: 2048
frame_scale: 32
rollout_steps: 16
normalise_advantages: true
value_weight: 2
learning_rate: [[600_000, 0.0015], [1_200_000, 0]]
entropy_bonus: [[600_000, 0.005], [1_200_000, 0]]
eval: {every: 0, episodes: 30, max_steps: 27_001}
