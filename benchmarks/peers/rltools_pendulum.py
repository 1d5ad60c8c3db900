"""Steps a second of RLtools (C++, with MKL) on Gymnasium's Pendulum-v1, on one thread.

Runs in the venv that requirements.txt beside it describes. It needs g++, with which it compiles
each setting once, in about half a minute.
"""

import os
import sys
from pathlib import Path

import harness


def main() -> None:
    flags = harness.pendulum_flags(__doc__)
    harness.use_threads(1)
    libraries = str(Path(sys.prefix, "lib"))  # MKL's; the loader reads this only at the start
    if os.environ.get("LD_LIBRARY_PATH") != libraries:
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "LD_LIBRARY_PATH": libraries})

    import gymnasium
    import rltools

    def make() -> gymnasium.Env:
        env = gymnasium.make("Pendulum-v1", disable_env_checker=True)
        # RLtools acts in [-1, 1]. RescaleAction would cost it more time than this does.
        scaled = gymnasium.spaces.Box(-1, 1, (1,))
        return gymnasium.wrappers.TransformAction(env, lambda action: 2 * action, scaled)

    settings = {"ACTOR_BATCH_SIZE": flags.batch, "CRITIC_BATCH_SIZE": flags.batch}
    settings["STEP_LIMIT"], stride = 100_000, 1
    if flags.algorithm == "ppo":
        stride = harness.PPO_COPIES * harness.PPO_ROLLOUT
        settings = {
            "BATCH_SIZE": flags.batch,
            "N_ENVIRONMENTS": harness.PPO_COPIES,
            "ON_POLICY_RUNNER_STEPS_PER_ENV": harness.PPO_ROLLOUT,
            "N_EPOCHS": harness.PPO_EPOCHS,
            "TOTAL_STEP_LIMIT": 10**7,
        }
    state = getattr(rltools, flags.algorithm.upper())(
        make,
        enable_evaluation=False,
        interface_name=f"pendulum_{flags.width}_{flags.batch}",
        ACTOR_HIDDEN_DIM=flags.width,
        CRITIC_HIDDEN_DIM=flags.width,
        EPISODE_STEP_LIMIT=200,
        **settings,
    ).State(0)

    def run(steps: int) -> None:
        for _ in range(-(-steps // stride)):
            if state.step():
                raise SystemExit("RLtools reached its limit of steps: ask for fewer.")

    run(harness.WARM_UP + flags.batch)
    harness.report(run, flags.steps, ["rltools", "mkl", "gymnasium"])


if __name__ == "__main__":
    main()
