# MADDPG: a pack with a leader hunts among forests (discrete actions)
extends: maddpg-adversary
env: {id: simple_world_comm}
