# MADDPG: two agents hide their goal from a third (discrete actions)
algorithm: maddpg
env: {id: simple_adversary}
total_steps: 150_000
share_actor: true
updates_per_step: 0.02
