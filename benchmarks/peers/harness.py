"""What the peers share: one thread, the flags, the clock and the line of JSON."""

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


def use_one_thread() -> None:
    """Call before importing a numerical library: each sizes its pool as it loads."""
    for pool in ("OMP", "MKL", "OPENBLAS", "NUMEXPR"):
        os.environ[f"{pool}_NUM_THREADS"] = "1"
    os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text}")
    return int(text)


def ddpg_flags(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--width", type=positive, default=256, help="of both hidden layers")
    parser.add_argument("--batch", type=positive, default=256)
    parser.add_argument("--steps", type=positive, default=2000, help="timed environment steps")
    return parser.parse_args()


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
    """Time ``run(steps)`` and print the result. ``cpu_seconds`` shows that one thread ran."""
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
