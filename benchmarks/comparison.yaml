# Six multi-agent algorithms on four kinds of task, with the same steps on each (the jaxmarl extra):
#   oarlock compare benchmarks/comparison.yaml
seeds: 3
episodes: 40
eval.episodes: 5

algorithms:
  MAPPO: &policy {share_actor: true, epochs: 2, learning_rate: {start: 0.003, end: 0}}
  IPPO: *policy
  HAPPO: {epochs: 2, learning_rate: {start: 0.003, end: 0}}  # its agents cannot share
  QMIX: &replay
    share_actor: true
    batch_size: 128
    updates_per_step: 0.01
    tau: 0.05
    norm: layer
    replay.capacity: 100_000
  QPLEX: *replay
  PQN: {share_actor: true}

tasks:
  Foraging-8x8-2p-2f-v3: {total_steps: 1_000_000, env.common_reward: sum, reference: 1}
  rware-tiny-2ag-easy-v2: {total_steps: 1_500_000, env.common_reward: sum, eval.episodes: 1}
  simple_spread:
    env: {kwargs: {continuous_actions: false}, common_reward: mean}
    total_steps: 1_000_000
    score: mean
  SMAX 3m:
    env: {id: "jaxmarl:HeuristicEnemySMAX", kwargs: {map_name: 3m}, copies: 64, state: true}
    total_steps: 200_000
    score: success_rate
