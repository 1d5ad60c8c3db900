# Oarlock's QMIX at EPyMARL's own defaults, where a dense layer takes the GRU's place.
extends: epymarl-qmix.yaml
hidden: [64, 64]
recurrent: 0
batch_size: 1600  # the steps of 32 episodes
tau: 1
target_every: 200
learning_rate: 0.0005
epsilon: {start: 1, end: 0.05, steps: 50_000}
