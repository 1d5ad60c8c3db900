# MADDPG: three predators learn to catch a faster prey, which a script plays
algorithm: maddpg
env:
  id: simple_tag
  copies: 50
fixed:
  agent_0: fleeing_prey.py:flee
total_steps: 600_000
share_actor: true
gamma: 0.9
tau: 0.02
actor_lr: {start: 0.002, end: 0}
critic_lr: {start: 0.003, end: 0}
batch_size: 256
warmup_steps: 5000
updates_per_step: 0.02
replay: {n_step: 3}
