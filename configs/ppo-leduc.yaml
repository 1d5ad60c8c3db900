# Self-play that nears an equilibrium of Leduc poker. It needs the open-spiel extra.
algorithm: ppo
env: {id: "open_spiel:leduc_poker"}
total_steps: 3_000_000
epochs: 1
minibatches: 8
learning_rate: {start: 0.001, end: 0}
entropy_bonus: 0.08
magnet_tau: 0.001
