# MAPPO: a squad fights SMAX's scripted enemy, on the map env.kwargs.map_name (the jaxmarl extra)
algorithm: mappo
env: {id: "jaxmarl:HeuristicEnemySMAX", kwargs: {map_name: 2s3z}, copies: 128, state: true}
total_steps: 6_000_000
share_actor: true
hidden: [128, 64]
rollout_steps: 32
gamma: 0.99
gae_lambda: 0.9
epochs: 2
entropy_bonus: {start: 0.01, end: 0.0}
eval: {episodes: 128}
