# PQN with summed values, on the same battles as mappo-smax (the jaxmarl extra)
algorithm: pqn
env: {id: "jaxmarl:HeuristicEnemySMAX", kwargs: {map_name: 2s3z}, copies: 128}
total_steps: 6_000_000
share_actor: true
rollout_steps: 32
gamma: 0.99
td_lambda: 0.85
epochs: 2
minibatches: 8
eval: {episodes: 128}
