# MADDPG: two pursuers and an evader learn against each other
algorithm: maddpg
env:
  id: pursuit_env.py:Pursuit
  copies: 10
total_steps: 20_000
share_actor: true  # the two pursuers are alike
gamma: 0.9
actor_lr: {start: 0.001, end: 0}
warmup_steps: 2000
updates_per_step: 0.1
noise: {kind: ou, sigma: 0.2, theta: 0.3}
replay: {prioritised: true}
checkpoint: {every: 5000}
