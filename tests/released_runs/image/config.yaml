algorithm: a2c
env:
  id: released_code.py:Spot
  kwargs: {}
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
model: null
model_kwargs: {}
hidden: [4]
convolutions:
- [2, 6, 6]
- [2, 2, 2]
frame_scale: 255.0
normalise_features: true
centring_steps: 10
normalise_obs: null
rollout_steps: 5
gamma: 0.99
gae_lambda: 0.95
reward_scale: 1.0
normalise_advantages: false
learning_rate: {start: 0.001, end: 0.0}
entropy_bonus: 0.01
value_weight: 0.5
mean_losses: true
optimizer: muon
epsilon: 1e-05
max_grad_norm: 0.5
