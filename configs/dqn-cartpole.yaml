# DQN: balance the pole
algorithm: dqn
env: {id: CartPole-v1}
total_steps: 100_000
