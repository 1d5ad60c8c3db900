# CrossQ, for any task with continuous actions whose steps are dear. Name yours as env.id.
algorithm: crossq
env: {id: Pendulum-v1}
total_steps: 100_000
