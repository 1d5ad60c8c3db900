# Self-play at Connect Four, with no search. It needs the open-spiel extra.
algorithm: ppo
env:
  id: open_spiel:connect_four
  kwargs: {egocentric_obs_tensor: true}  # the planes are the opponent's, the mover's, and empty
  copies: 256
total_steps: 30_000_000
model: oarlock.models:BoardModel
model_kwargs: {convolutions: [[96, 4, 1]]}  # a filter spans a line of four
normalise_obs: false
gamma: 0.95  # a quick win, and a late loss, are worth more
gae_lambda: 0.7
epochs: 1
minibatches: 8
learning_rate: {start: 0.002, end: 0}
entropy_bonus: {start: 0.15, end: 0.06}
