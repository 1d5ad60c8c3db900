# Self-play on Connect Four, with no search. It needs the open-spiel extra.
algorithm: ppo
env: {id: "open_spiel:connect_four"}
total_steps: 20_000_000
