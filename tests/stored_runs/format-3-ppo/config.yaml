algorithm: ppo
env:
  id: Pendulum-v1
  kwargs: {}
  copies: 3
  processes: 0
  single_instance: false
  wrappers: []
  frame_stack: 2
  common_reward: null
  time_limit: null
  terminal_at_limit: false
  team: null
  state: false
total_steps: 90
seed: 0
device: cpu
threads: 1
kernels: tuned
compile: auto
pad_images: true
eval:
  every: 0
  episodes: 1
  max_steps: 25
  sample: null
  sides: {}
log: {every: 45}
checkpoint: {every: 0, keep: 3}
init:
  policy: null
  agents: []
fixed: {}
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
  lockstep: null
  batch: null
  queue: null
  max_lag: null
model: null
model_kwargs: {}
convolutions: null
flatten_images: false
hidden: [4]
recurrent: 0
sequence_steps: 16
normalise_obs: null
rollout_steps: 5
gamma: 0.99
gae_lambda: 0.95
reward_scale: 1.0
normalise_advantages: true
normalise_values: true
learning_rate: {start: 0.001, end: 0.0}
entropy_bonus: 0.01
value_weight: 0.5
mean_losses: true
optimizer: adam
epsilon: 1e-05
max_grad_norm: 0.5
frame_scale: 255.0
normalise_features: false
centring_steps: 0
clip_range: 0.2
epochs: 2
minibatches: 2
