# Six multi-agent algorithms on two foraging tasks and simple_spread:
#   oarlock compare benchmarks/comparison.yaml
seeds: 3
episodes: 200
eval: {episodes: 30}
algorithms: [iql, vdn, qmix, ippo, mappo, maddpg]

tasks:
  Foraging-8x8-2p-2f-coop-v3:
    env: {common_reward: sum}
    pairs: &foraging
      iql: qmix-foraging
      vdn: qmix-foraging
      qmix: qmix-foraging
      ippo: mappo-foraging
      mappo: mappo-foraging
      maddpg:
        extends: maddpg-spread
        gamma: 0.95
    published:
      source: &papoudakis >-
        Papoudakis et al. 2021 (arXiv:2006.07869), table 3, as others quote it. The best evaluation
        of 5 seeds, with its 95% interval, on lbforaging 1: 2M steps off-policy, 20M on-policy.
      scores: {qmix: 0.96 ± 0.07, mappo: 1.00 ± 0.00}

  Foraging-2s-8x8-2p-2f-coop-v3:
    env: {common_reward: sum}
    pairs:
      <<: *foraging
      iql: &memory  # the agents see only two cells around them
        extends: qmix-foraging
        recurrent: 64
        total_steps: 1_500_000
        epsilon: [[0, 1], [300_000, 0.25], [1_000_000, 0.2], [1_500_000, 0.02]]
      vdn: *memory
      qmix: *memory
    published:
      source: *papoudakis
      scores: {qmix: 1.00 ± 0.00, mappo: 0.85 ± 0.06}

  simple_spread:
    env: {kwargs: {continuous_actions: false}, common_reward: mean}
    score: mean
    pairs:
      iql: &values
        total_steps: 750_000
        env.copies: 50
        share_actor: true
        gamma: 0.85
        batch_size: 128
        warmup_steps: 10_000
        updates_per_step: 0.04
        learning_rate: {start: 0.002, end: 0}
        replay: {capacity: 500_000, n_step: 3}
      vdn: *values
      qmix: *values
      ippo: &policies {extends: mappo-spread, total_steps: 5_000_000}
      mappo: *policies
      maddpg: maddpg-spread
    published:
      source: >-
        Papoudakis et al. 2021, table 3, as others quote it. Its particle world is an older one, with
        another scale of reward: compare only the order.
      scores:
        iql: -132.63 ± 2.22
        vdn: -131.03 ± 1.85
        qmix: -126.62 ± 2.96
        ippo: -133.86 ± 3.67
        mappo: -133.54 ± 3.08
        maddpg: -141.70 ± 1.74
