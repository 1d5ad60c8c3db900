algorithm: released_sac.py:SACConfig
env:
  id: Pendulum-v1
  kwargs: {max_episode_steps: 13}
  copies: 2
total_steps: 60
seed: 0
device: cpu
threads: 1
kernels: tuned
eval: {every: 2000, episodes: 2, max_steps: 12}
log: {every: 30}
checkpoint: {every: 0, keep: 3}
init:
  policy: null
  agents: []
wandb: {project: null, entity: null, group: null, name: null, mode: null}
cluster:
  workers: 0
  address: null
  key: null
  host: null
  files: []
  timeout: null
  rollout_steps: null
  overlap: false
hidden: [4]
gamma: 0.98
tau: 0.01
learning_rate: 0.002
batch_size: 8
warmup_steps: 20
capacity: 16
