"""What the peers share: the threads, the flags, the clock and the line of JSON."""

import argparse
import json
import os
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

# Pendulum's first steps are random; the rest of the warm-up updates, and so compiles.
RANDOM_STEPS = 100
WARM_UP = 300
PPO_COPIES, PPO_ROLLOUT, PPO_EPOCHS = 16, 128, 4


def use_threads(count: int) -> None:
    """Call before importing a numerical library: each sizes its pool as it loads."""
    for pool in ("OMP", "MKL", "OPENBLAS", "NUMEXPR"):
        os.environ[f"{pool}_NUM_THREADS"] = str(count)
    os.environ["VECLIB_MAXIMUM_THREADS"] = str(count)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text}")
    return int(text)


def pendulum_flags(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("algorithm", choices=["td3", "sac", "ppo"])
    parser.add_argument("--width", type=positive, default=256, help="of both hidden layers")
    parser.add_argument("--batch", type=positive, default=256)
    parser.add_argument("--steps", type=positive, default=2000, help="timed environment steps")
    return parser.parse_args()


def a2c_flags(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--copies", type=positive, default=16)
    parser.add_argument("--rollout", type=positive, default=5, help="steps of each copy")
    parser.add_argument("--steps", type=positive, default=2400, help="timed environment steps")
    parser.add_argument("--processes", action="store_true", help="one for each copy")
    flags = parser.parse_args()
    if flags.steps % (flags.copies * flags.rollout):
        parser.error("--steps must be a multiple of --copies x --rollout, to time whole updates")
    return flags


def warmed_up(library: Any, flags: argparse.Namespace, **network: Any) -> Any:
    """A model of Stable-Baselines3 or SBX, which take the same arguments, after warm-up."""
    import numpy as np
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.noise import NormalActionNoise

    settings: dict[str, Any] = {"env": "Pendulum-v1", "learning_starts": RANDOM_STEPS}
    if flags.algorithm == "td3":
        settings["action_noise"] = NormalActionNoise(np.zeros(1), np.full(1, 0.1))
    if flags.algorithm == "ppo":
        envs = make_vec_env("Pendulum-v1", PPO_COPIES)
        settings = {"env": envs, "n_steps": PPO_ROLLOUT, "n_epochs": PPO_EPOCHS}
    model = getattr(library, flags.algorithm.upper())(
        "MlpPolicy",
        batch_size=flags.batch,
        learning_rate=1e-3,
        policy_kwargs={"net_arch": [flags.width] * 2, **network},
        device="cpu",
        seed=0,
        **settings,
    )
    return model.learn(WARM_UP)


def report(run: Callable[[int], object], steps: int, packages: list[str], **known: str) -> None:
    """Time ``run(steps)`` and print the result. ``cpu_seconds`` shows how many threads ran."""
    start, cpu_start = time.perf_counter(), time.process_time()
    run(steps)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    result = {
        "steps_per_second": steps / seconds,
        "steps": steps,
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "versions": {package: version(package) for package in packages} | known,
    }
    print(json.dumps(result))
