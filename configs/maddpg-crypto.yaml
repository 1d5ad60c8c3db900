# MADDPG: two agents talk past an eavesdropper (discrete actions)
algorithm: maddpg
env: {id: simple_crypto}
total_steps: 150_000
updates_per_step: 0.02
replay: {capacity: 20_000}  # short: old messages no longer mean what they did
