# IMPALA: win Pong on a CPU, in process or on a cluster (add cluster.workers=2 threads=1)
algorithm: impala
# a2c-pong says why the frames, the network and the optimiser are as they are.
env:
  id: PongNoFrameskip-v4
  kwargs: {frame_size: 42, frame_rows: [6, 40], terminal_on_point_loss: true}
  copies: 16
total_steps: 1_600_000  # more than A2C's, as a margin for the workers' lag
convolutions: [[16, 4, 2], [32, 4, 2]]
hidden: [256]
normalise_features: true
centring_steps: 2048
frame_scale: 32
rollout_steps: 32
gamma: 0.98
optimizer: muon
learning_rate: [[1_300_000, 0.002], [1_600_000, 0]]
entropy_bonus: [[1_300_000, 0.0125], [1_600_000, 0.005]]
eval: {every: 0, episodes: 30, max_steps: 27_000}
normalise_values: false
