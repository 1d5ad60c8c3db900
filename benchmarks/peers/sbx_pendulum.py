"""Steps a second of SBX (JAX) on Pendulum-v1, on one thread.

Runs in the venv that requirements.txt beside it describes.
"""

import os

import harness


def main() -> None:
    flags = harness.pendulum_flags(__doc__)
    harness.use_threads(1)
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    # XLA sizes its own pools by the cores that the process may use, and no flag overrides that.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    import jax
    import sbx

    network = {"ppo": {"activation_fn": jax.nn.relu}}
    model = harness.warmed_up(sbx, flags, **network.get(flags.algorithm, {}))

    def run(steps: int) -> None:
        model.learn(steps, reset_num_timesteps=False)
        jax.block_until_ready(model.policy.actor_state)

    harness.report(run, flags.steps, ["sbx-rl", "jax", "gymnasium", "numpy"])


if __name__ == "__main__":
    main()
