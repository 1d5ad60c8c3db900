# MADDPG: a hundred agents cover a hundred landmarks, each seeing the five nearest of both
algorithm: maddpg
env:
  id: simple_spread
  kwargs: {N: 100, num_agent_neighbors: 5, num_landmark_neighbors: 5, continuous_actions: true}
  copies: 20
  common_reward: mean  # on its own reward, an agent does best to keep out of the crowd
total_steps: 200_000
critic: pooled
share_actor: true
hidden: [32, 32]
critic_hidden: [32]
actor_lr: {start: 0.0005, end: 0}
critic_lr: {start: 0.002, end: 0}
batch_size: 32
warmup_steps: 1000
updates_per_step: 0.08
normalise_rewards: false
reward_scale: 0.03
logit_penalty: 0.00003
# One agent's push shows in the team's reward only if it lasts for several steps.
noise: {kind: ou, sigma: 0.4}
replay: {capacity: 20_000, n_step: 5}
eval: {every: 0, episodes: 1}  # mpe2 takes seconds for each episode of this team
