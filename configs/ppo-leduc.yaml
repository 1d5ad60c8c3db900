# Self-play that nears an equilibrium of Leduc poker. It needs the open-spiel extra.
algorithm: ppo
env: {id: "open_spiel:leduc_poker"}
total_steps: 10_000_000
