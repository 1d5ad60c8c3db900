# MADDPG: two agents tell each other where to go (discrete actions)
extends: maddpg-crypto
env: {id: simple_reference}
total_steps: 200_000
