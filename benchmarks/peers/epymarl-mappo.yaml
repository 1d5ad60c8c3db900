# Oarlock's MAPPO at the settings of epymarl_foraging.py. Its critic has no target network.
algorithm: mappo
env: {id: Foraging-8x8-2p-2f-coop-v3, copies: 10, common_reward: sum}
total_steps: 20_000_000
hidden: [128, 128]
share_actor: true
normalise_obs: false
rollout_steps: 50  # one episode of each copy
epochs: 4
minibatches: 1
gamma: 0.99
learning_rate: 0.0003
entropy_bonus: 0.001
max_grad_norm: 10
