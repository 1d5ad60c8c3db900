"""Learns from the log of a noisy, biased controller, with no env steps.

    python benchmarks/logs.py Stock Heating

The controller is a task's script, pushed towards one end of its range. A gap runs from the
controller to the script itself, which online training matches.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import mean, median

import numpy as np
import operations
from gauntlet import script_score

import oarlock

ROWS, BIAS, NOISE = 20_000, 0.15, 0.15  # the last two are shares of the actions' range


def record(name: str, seed: int, path: Path) -> float:
    """Writes the log, and gives the controller's mean return."""
    env, rng, rows, returns = vars(operations)[name](), np.random.default_rng(seed), [], []
    while len(rows) < ROWS:
        obs, ended, total = env.reset(seed=int(rng.integers(2**31)))[0], False, 0.0
        while not ended:
            push = (env.high - env.low) * rng.normal(BIAS, NOISE)
            action = np.clip(env.script() + push, env.low, env.high).astype(np.float32)
            after, reward, terminated, truncated, _ = env.step(action)
            rows.append((obs, action, reward, terminated, truncated))
            obs, ended, total = after, terminated or truncated, total + reward
        returns.append(total)
    names = "observations", "actions", "rewards", "terminals", "timeouts"
    np.savez(path, **dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))
    return mean(returns)


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores bc and td3bc on a controller's log.")
    parser.add_argument("tasks", nargs="+", help="classes of operations.py")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    flags = parser.parse_args()
    for name in flags.tasks:
        scores: dict[str, list[float]] = {"controller": [], "bc": [], "td3bc": []}
        for seed in flags.seeds:
            with tempfile.TemporaryDirectory() as folder:
                scores["controller"].append(record(name, seed, log := Path(folder, "log.npz")))
                keys = {"env.id": f"{operations.__file__}:{name}", "data": str(log), "seed": seed}
                for algorithm in ("bc", "td3bc"):
                    own = keys | {"algorithm": algorithm, "threads": 1, "eval.every": 0}
                    run = oarlock.train(own, out=Path(folder, algorithm), progress=False)
                    scores[algorithm].append(oarlock.evaluate(run, 100)["return"])
        low, high = median(scores.pop("controller")), script_score(name, False)
        print(f"{name}: the controller {low:.5g}, the script {high:.5g}")
        for algorithm, own in scores.items():
            closed = (median(own) - low) / (high - low)
            print(f"  {algorithm} {median(own):.5g}, which closes {closed:.2f}", flush=True)


if __name__ == "__main__":
    main()
