# QMIX: two foragers learn to lift food together (Level-Based Foraging)
algorithm: qmix
env: {id: Foraging-8x8-2p-2f-coop-v3, common_reward: sum}
total_steps: 3_000_000
share_actor: true
normalise_obs: false
td_lambda: 0.6
sequence_steps: 10
warmup_steps: 20_000
updates_per_step: 0.01
replay: {capacity: 250_000}
eval: {episodes: 50}
dueling: false
