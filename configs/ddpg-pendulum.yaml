# DDPG: swing a pendulum up and hold it
algorithm: ddpg
env: {id: Pendulum-v1}
total_steps: 20_000
