# A2C on Atari as papers run it: 84x84 frames and the Nature network (choose a game with env.id)
algorithm: a2c
env:
  id: PongNoFrameskip-v4
  copies: 16
total_steps: 10_000_000
rollout_steps: 5
gae_lambda: 1
optimizer: rmsprop
learning_rate: {start: 0.0007, end: 0}
entropy_bonus: 0.01
eval: {max_steps: 27_000}
convolutions: [[32, 8, 4], [64, 4, 2], [64, 3, 1]]
hidden: [512]
frame_scale: 255
centring_steps: 0
normalise_features: false
normalise_values: false
normalise_advantages: false
