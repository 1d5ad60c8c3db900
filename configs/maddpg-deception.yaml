# MADDPG: two agents hide their goal from a third, and see how they move (discrete actions)
algorithm: maddpg
env:
  id: simple_adversary
  copies: 100
  frame_stack: 2  # an observation has no velocity, and in mpe2 a push acts one step late
total_steps: 750_000
share_actor: true
updates_per_step: 0.02
