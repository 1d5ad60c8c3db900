# A2C: win Pong on a CPU, with small frames and a small network
algorithm: a2c
env:
  id: PongNoFrameskip-v4
  kwargs:
    frame_size: 42
    frame_rows: [6, 40]  # the court without the score, in rows that the strides cover
    terminal_on_point_loss: true  # or it concedes points, for the easy serve that follows
  copies: 16
total_steps: 1_300_000
convolutions: [[16, 4, 2], [32, 4, 2]]
hidden: [256]
normalise_features: true
# Without the background, the ball and the bats are all that the network sees.
centring_steps: 2048
frame_scale: 32
rollout_steps: 32
gamma: 0.98
optimizer: muon  # with Adam, the score creeps once it has passed zero
learning_rate: [[1_050_000, 0.002], [1_300_000, 0]]
entropy_bonus: [[1_050_000, 0.0125], [1_300_000, 0.005]]
eval: {every: 0, episodes: 30, max_steps: 27_000}
normalise_values: false
