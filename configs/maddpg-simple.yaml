# MADDPG: one agent goes to a landmark (discrete actions)
extends: maddpg-push
env: {id: simple}
total_steps: 50_000
