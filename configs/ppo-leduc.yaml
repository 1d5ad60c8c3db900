# Self-play that nears an equilibrium of Leduc poker. It needs the open-spiel extra.
algorithm: ppo
env: {id: "open_spiel:leduc_poker"}
total_steps: 14_000_000
epochs: 1
learning_rate: {start: 0.002, end: 0}
entropy_bonus: 0
barrier: 0.04
magnet_tau: 0.003
