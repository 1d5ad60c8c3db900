# MAPPO on PettingZoo's pursuit, as it comes (needs pygame): eight pursuers surround thirty evaders
algorithm: mappo
env: {id: "pettingzoo.sisl.pursuit_v6:parallel_env", copies: 2}
total_steps: 40_000
share_actor: true
rollout_steps: 128
gamma: 0.95
learning_rate: {start: 0.002, end: 0}
epochs: 4
eval: {every: 0}
