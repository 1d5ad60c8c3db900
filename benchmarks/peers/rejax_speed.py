"""Steps a second of Rejax, on gymnax's Pendulum or, for DQN, its CartPole. Compiling is not timed.

Runs in a venv of its own: pip install rejax==0.1.3 gymnax==0.0.9. XLA takes every core unless the
process is pinned, so this needs Linux.
"""

import argparse
import os

import harness


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithm", choices=["ppo", "sac", "dqn"])
    for flag in ("steps", "copies", "rollout", "epochs", "minibatches", "batch"):
        parser.add_argument(f"--{flag}", type=harness.positive, default=1)
    flags = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    harness.use_threads(1)

    import jax
    import rejax

    network = {"activation": "relu"}  # 64x64 is its default
    settings = {"env": "CartPole-v1" if flags.algorithm == "dqn" else "Pendulum-v1"}
    settings |= {"total_timesteps": flags.steps, "eval_freq": flags.steps, "num_envs": flags.copies}
    if flags.algorithm == "ppo":
        settings |= {"num_steps": flags.rollout, "num_epochs": flags.epochs}
        settings |= {"num_minibatches": flags.minibatches}
    else:
        settings |= {"batch_size": flags.batch, "fill_buffer": harness.RANDOM_STEPS}
        settings |= {"num_epochs": 1, "buffer_size": flags.steps}
    algorithm = rejax.get_algo(flags.algorithm).create(agent_kwargs=network, **settings)
    algorithm = algorithm.replace(eval_callback=lambda *_: 0, skip_initial_evaluation=True)
    key = jax.random.PRNGKey(0)
    train = jax.jit(algorithm.train).lower(key).compile()
    harness.report(lambda _: jax.block_until_ready(train(key)), flags.steps, ["rejax", "jax"])


if __name__ == "__main__":
    main()
