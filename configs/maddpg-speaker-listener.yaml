# MADDPG: a speaker names a landmark, and a listener goes there (discrete actions)
algorithm: maddpg
env:
  id: simple_speaker_listener
  copies: 50
total_steps: 650_000
critic_hidden: [128, 128]
gamma: 0.85
actor_lr: [[400_000, 0.0015], [650_000, 0]]
critic_lr: [[400_000, 0.002], [650_000, 0]]
warmup_steps: 2000
updates_per_step: 0.02
# The last few centimetres are worth little reward. Scaled up, they reach the part of Huber's loss
# that weighs small and large errors alike.
critic_loss: huber
normalise_rewards: false
reward_scale: 20
# Both keep the speaker trying all three messages; otherwise two landmarks come to share one.
logit_penalty: 0.02
# Later the noise falls, or the listener would hedge against wrong messages and stop short.
noise: {scale: [[280_000, 1.5], [350_000, 0.3]]}
eval: {every: 130_000, episodes: 20}
replay: {capacity: 10_000}  # short: old messages no longer mean what they did
