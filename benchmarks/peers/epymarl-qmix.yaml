# Oarlock's QMIX at the settings of epymarl_foraging.py.
algorithm: qmix
env: {id: Foraging-8x8-2p-2f-coop-v3, copies: 1, common_reward: sum}
total_steps: 2_000_000
hidden: [64]
recurrent: 64
mixer_width: 32
mixer_hidden: 64
share_actor: true
normalise_obs: false
normalise_rewards: true
sequence_steps: 50  # whole episodes
batch_size: 32
updates_per_step: 0.02  # one for each episode
warmup_steps: 1600
replay: {capacity: 250_000}
td_lambda: 0
double: true
gamma: 0.99
tau: 0.01
learning_rate: 0.0003
epsilon: {start: 1, end: 0.05, steps: 200_000}
max_grad_norm: 10
