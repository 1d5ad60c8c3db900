# SAC: swing a pendulum up and hold it
algorithm: sac
env: {id: Pendulum-v1}
total_steps: 20_000
hidden: [64, 64]
