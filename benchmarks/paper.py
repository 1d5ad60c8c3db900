"""The experiments of the MADDPG paper (Lowe et al. 2017) on mpe2, against independent DDPG.

    python benchmarks/paper.py [CONFIG ...]

Both algorithms take a task's shipped config. Where there are two sides, each algorithm's good
agents meet each one's adversaries of the same seed. A cell is the mean over seeds, with its
standard error. Run it again, and it finishes what is missing.
"""

import argparse
import subprocess
import sys
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scenarios import sides_of

import oarlock
from oarlock.policies.cross_play import RANDOM, lineup
from oarlock.runs.run import read_config
from oarlock.sampling.evaluation import evaluate, scoring_envs

ALGORITHMS = ("maddpg", "iddpg")
ADVERSARIES = {
    "maddpg-speaker-listener": None,
    "maddpg-spread": None,
    "maddpg-adversary": "adversary_*",
    "maddpg-tag": "adversary_*",
    "maddpg-push": "adversary_*",
    "maddpg-crypto": "eve_*",
}


def play(run: Path, guests: list[str], episodes: int) -> dict[str, float]:
    read = partial(read_config, trust=False, needs_env=True)
    config = read(oarlock.Run(run))
    act = lineup(oarlock.Run(run), config, guests, read, best=False, seed=0)
    with closing(scoring_envs(config, episodes, [], False)) as envs:
        result = evaluate(act, envs, episodes, 0, config.eval.max_steps)
    names, returns = zip(*result["per_agent"].items(), strict=True)
    *_, good = sides_of(names).values()
    return {"good agents' return": float(np.mean(returns, where=good)), **result["measures"]}


def report(config: str, runs: Path, seeds: int, episodes: int) -> None:
    def folder(algorithm: str, seed: int) -> Path:
        return runs / f"{config},algorithm={algorithm}" / f"seed{seed}"

    hostile, rows = ADVERSARIES[config], {}
    for good, bad in product(ALGORITHMS, ALGORITHMS if hostile else [""]):
        rows[f"{good} against {bad}" if bad else good] = [
            play(folder(good, s), [f"{hostile}={folder(bad, s)}"] if bad else [], episodes)
            for s in range(seeds)
        ]
    rows[RANDOM] = [play(folder("maddpg", 0), [f"*={RANDOM}"], episodes)]
    names = list(rows[RANDOM][0])
    print(f"\n| `{config}` | {' | '.join(names)} |\n{'| --- ' * (len(names) + 1)}|")
    for label, results in rows.items():
        cells = [_summary([result[name] for result in results]) for name in names]
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


def _summary(values: list[float]) -> str:
    error = f" ± {np.std(values, ddof=1) / len(values) ** 0.5:.2f}" if len(values) > 1 else ""
    return f"{np.mean(values):.2f}{error}"


def main() -> None:
    parser = argparse.ArgumentParser(description="The MADDPG paper's experiments.")
    parser.add_argument("configs", nargs="*", default=list(ADVERSARIES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--episodes", type=int, default=200, help="for each seed and pairing")
    parser.add_argument("--runs", type=Path, default=Path("runs/paper"))
    parser.add_argument("--jobs", default="2", help="runs at a time")
    flags = parser.parse_args()
    for config in set(flags.configs) - ADVERSARIES.keys():
        parser.error(f"{config} is not one of {', '.join(ADVERSARIES)}")
    oarlock.configure("cpu", threads=1)
    for config in flags.configs:
        sweep = ["sweep", config, "--grid", f"algorithm={','.join(ALGORITHMS)}"]
        sweep += ["--seeds", str(flags.seeds), "--jobs", flags.jobs, "--out", str(flags.runs)]
        subprocess.run([sys.executable, "-m", "oarlock", *sweep], check=True, stdout=sys.stderr)
        report(config, flags.runs, flags.seeds, flags.episodes)


if __name__ == "__main__":
    main()
