# IMPALA: balance a pole on a cart, in process or on a cluster (add cluster.workers=4)
algorithm: impala
env: {id: CartPole-v1}
total_steps: 300_000
