algorithm: matd3
env:
  id: simple_speaker_listener
  kwargs: {continuous_actions: true}
  copies: 3
  processes: 0
  single_instance: false
  wrappers: []
  frame_stack: 1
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
critic_hidden: null
gamma: 0.95
tau: 0.01
batch_size: 8
warmup_steps: 30
updates_per_step: 0.3
normalise_obs: true
replay:
  capacity: 50
  n_step: 3
  prioritised: true
  alpha: 0.6
  beta: {start: 0.4, end: 1.0}
actor_lr: 0.001
critic_lr: 0.001
critic_loss: squared
reward_scale: 1.0
max_grad_norm: null
logit_penalty: null
noise: {kind: ou, sigma: 0.2, theta: 0.15, dt: 1.0, scale: 1.0, probability: 1.0}
policy_noise: 0.2
noise_clip: 0.5
policy_freq: 2
share_actor: false
critic: joint
local_critics: []
ensemble: 1
infer_policies: false
