algorithm: qplex
env: {id: "matrix_game.py:MatrixGame"}
total_steps: 20_000
