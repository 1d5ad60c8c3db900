# MADDPG: one agent keeps another from its goal (discrete actions)
algorithm: maddpg
env: {id: simple_push}
total_steps: 150_000
updates_per_step: 0.02
