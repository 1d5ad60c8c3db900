# MADDPG: two agents hide their goal from a third, and see how they move (discrete actions)
algorithm: maddpg
env:
  id: simple_adversary
  copies: 100
  frame_stack: 2  # an observation has no velocity, and in mpe2 a push acts one step late
total_steps: 750_000
share_actor: true
gamma: 0.9
tau: 0.02
actor_lr: {start: 0.002, end: 0}
critic_lr: {start: 0.003, end: 0}
batch_size: 256
warmup_steps: 5000
updates_per_step: 0.02
