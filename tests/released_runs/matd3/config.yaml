algorithm: matd3
env:
  id: simple_speaker_listener
  kwargs: {continuous_actions: true}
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
critic_hidden: null
gamma: 0.95
tau: 0.01
actor_lr: 0.001
critic_lr: 0.001
batch_size: 8
warmup_steps: 20
updates_per_step: 0.3
critic_loss: squared
reward_scale: 1.0
max_grad_norm: null
logit_penalty: null
normalise_obs: true
noise: {kind: gaussian, sigma: 0.2, theta: 0.15, dt: 1.0, scale: 1.0, 
    probability: 1.0}
replay:
  capacity: 16
  n_step: 1
  prioritised: false
  alpha: 0.6
  beta: {start: 0.4, end: 1.0}
policy_noise: 0.2
noise_clip: 0.5
policy_freq: 2
share_actor: false
local_critics: []
