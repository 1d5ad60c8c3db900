# MADDPG: agents line up between two landmarks (discrete actions)
extends: maddpg-formation
env: {id: simple_line}
