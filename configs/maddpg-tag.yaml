# MADDPG: three predators chase a faster prey (discrete actions)
extends: maddpg-adversary
env: {id: simple_tag}
total_steps: 200_000
