algorithm: qmix
env:
  id: Foraging-5x5-2p-1f-v3
  kwargs: {max_episode_steps: 8}
  copies: 2
  processes: 0
  single_instance: false
  wrappers: []
  frame_stack: 1
  common_reward: sum
  time_limit: null
  state: false
total_steps: 60
seed: 0
device: cpu
threads: 1
kernels: tuned
compile: auto
eval:
  every: 2000
  episodes: 2
  max_steps: 12
  sample: false
  sides: {}
log: {every: 30}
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
warmup_steps: 20
updates_per_step: 0.3
normalise_obs: true
replay:
  capacity: 16
  n_step: 1
  prioritised: false
  alpha: 0.6
  beta: {start: 0.4, end: 1.0}
learning_rate: {start: 0.001, end: 0.0}
epsilon: null
target_every: 1
double: true
dueling: false
critic_loss: squared
max_grad_norm: 10.0
normalise_rewards: true
td_lambda: 0.5
recurrent: 0
sequence_steps: 4
frame_scale: 255.0
normalise_features: false
share_actor: false
mixer_width: 2
mixer_hidden: 2
