# DQN: balance the pole
algorithm: dqn
env: {id: CartPole-v1, copies: 8}
total_steps: 100_000
batch_size: 64
dueling: true
replay: {n_step: 5}
