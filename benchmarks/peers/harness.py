"""What the peers share: the threads, the flags, the clock and the line of JSON."""

import argparse
import json
import os
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

# Pendulum's first steps are random; the rest of the warm-up updates, and so compiles.
DDPG_RANDOM_STEPS = 100
DDPG_WARM_UP = 300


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


def ddpg_flags(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--td3", action="store_true", help="in place of DDPG")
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


def ddpg_settings(batch: int) -> dict[str, Any]:
    """The arguments that Stable-Baselines3's DDPG and SBX's have in common."""
    import numpy as np
    from stable_baselines3.common.noise import NormalActionNoise

    return {
        "policy": "MlpPolicy",
        "env": "Pendulum-v1",
        "batch_size": batch,
        "learning_rate": 1e-3,
        "learning_starts": DDPG_RANDOM_STEPS,
        "train_freq": 1,
        "gradient_steps": 1,
        "action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.1)),
        "device": "cpu",
        "seed": 0,
    }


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
