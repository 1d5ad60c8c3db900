# QMIX on its paper's two-step game. The best play pays 8; with algorithm=vdn it settles for 7.
algorithm: qmix
env: {id: two_step_env.py:TwoStep, copies: 8}
total_steps: 4000
gamma: 0.99
epsilon: 1  # as in the paper, so that only what the mixer can represent matters
replay: {n_step: 1}  # a longer return would be that of random play
warmup_steps: 200
learning_rate: {start: 0.005, end: 0}
tau: 0.05
eval: {every: 0, episodes: 1}
