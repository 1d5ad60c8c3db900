# QMIX: two foragers learn to lift food together (Level-Based Foraging)
algorithm: qmix
env: {id: Foraging-8x8-2p-2f-coop-v3, copies: 64, common_reward: sum}
total_steps: 3_000_000
share_actor: true
normalise_obs: false
gamma: 0.95
td_lambda: 0.6
sequence_steps: 10
warmup_steps: 20_000
updates_per_step: 0.01
learning_rate: {start: 0.002, end: 0}
# With less exploring, the team takes one food and never finds that the second pays too.
epsilon: [[0, 1], [300_000, 0.25], [1_500_000, 0.2], [3_000_000, 0.02]]
tau: 0.05
replay: {capacity: 250_000}
eval: {episodes: 50}
