# Self-play at Connect Four, with no search. It needs the open-spiel extra.
algorithm: ppo
env: {id: "open_spiel:connect_four", copies: 128}
total_steps: 25_000_000
hidden: [256, 256]
gamma: 0.95  # a quick win, and a late loss, are worth more
gae_lambda: 0.7
epochs: 2
minibatches: 8
entropy_bonus: {start: 0.2, end: 0.05}
