"""The experiments of the MADDPG paper (Lowe et al. 2017) on mpe2.

    python benchmarks/paper.py [CONFIG ...]
    python benchmarks/paper.py ensembles inferred-policies --seeds 3

A config sets MADDPG against independent DDPG. `ensembles` and `inferred-policies` set it against
itself with that extension. Each variant takes the task's shipped config. Where there are two sides,
each variant's good agents meet each one's adversaries of the same seed. A cell is the mean over
seeds, with its standard error. Run it again, and it finishes what is missing.
"""

import argparse
import subprocess
import sys
from contextlib import closing
from itertools import product
from pathlib import Path

import numpy as np
from scenarios import sides_of

import oarlock
from oarlock.config import Config, files
from oarlock.config.checking import check
from oarlock.policies.cross_play import RANDOM, Choice, joint_policy
from oarlock.runs.scoring import scoring_envs
from oarlock.runs.stored_config import read_config
from oarlock.sampling.evaluation import evaluate

ADVERSARIES = {
    "maddpg-speaker-listener": None,
    "maddpg-spread": None,
    "maddpg-adversary": "adversary_*",
    "maddpg-tag": "adversary_*",
    "maddpg-push": "adversary_*",
    "maddpg-crypto": "eve_*",
}
# Of each table of an experiment: the config, the key that varies, and its values.
EXPERIMENTS = {
    **{config: [(config, "algorithm", ("maddpg", "iddpg"))] for config in ADVERSARIES},
    "ensembles": [("maddpg-push", "ensemble", ("1", "3")), ("maddpg-tag", "ensemble", ("1", "2"))],
    "inferred-policies": [("maddpg-speaker-listener", "infer_policies", ("false", "true"))],
}
PUBLISHED = {
    "ensembles": "ensembles beat single policies, with 3 sub-policies in keep-away and 2 in "
    "predator-prey",
    "inferred-policies": "communication succeeds as often as with the true policies, which reach "
    "the target in 84.0% of episodes",
}


def read(run: oarlock.Run) -> Config:
    """An ensemble plays as in training, with a sub-policy drawn for each episode, but no noise."""
    config = read_config(run, trusted=False, needs_env=True)
    keys = config.model_dump()
    sampled = {"eval.sample": True, "noise.scale": 0}
    return check(files.merge(keys, sampled)) if "ensemble=" in run.path.parent.name else config


def play(run: Path, guests: list[str], episodes: int) -> dict[str, float]:
    config = read(oarlock.Run(run))
    act = joint_policy(oarlock.Run(run), config, guests, read, Choice(False, None), 0)
    with closing(scoring_envs(config, episodes, [], False)) as envs:
        result = evaluate(act, envs, episodes, 0, config.eval.max_steps)
    names, returns = zip(*result["per_agent"].items(), strict=True)
    *_, good = sides_of(names).values()
    return {"good agents' return": float(np.mean(returns, where=good)), **result["measures"]}


def report(config: str, variants: list[str], runs: Path, seeds: int, episodes: int) -> None:
    def folder(variant: str, seed: int) -> Path:
        return runs / f"{config},{variant}" / f"seed{seed}"

    hostile, rows = ADVERSARIES[config], {}
    for good, bad in product(variants, variants if hostile else [""]):
        rows[f"{good} against {bad}" if bad else good] = [
            play(folder(good, s), [f"{hostile}={folder(bad, s)}"] if bad else [], episodes)
            for s in range(seeds)
        ]
    rows[RANDOM] = [play(folder(variants[0], 0), [f"*={RANDOM}"], episodes)]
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
    parser.add_argument("experiments", nargs="*", default=list(ADVERSARIES))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--episodes", type=int, default=200, help="for each seed and pairing")
    parser.add_argument("--runs", type=Path, default=Path("runs/paper"))
    parser.add_argument("--jobs", default="2", help="runs at a time")
    parser.add_argument("--set", nargs="*", default=[], metavar="KEY=VALUE", help="for every run")
    flags = parser.parse_args()
    for name in set(flags.experiments) - EXPERIMENTS.keys():
        parser.error(f"{name} is not one of {', '.join(EXPERIMENTS)}")
    oarlock.configure("cpu", threads=1)
    for name in flags.experiments:
        for config, key, values in EXPERIMENTS[name]:
            sweep = ["sweep", config, *flags.set, "--grid", f"{key}={','.join(values)}"]
            sweep += ["--seeds", str(flags.seeds), "--jobs", flags.jobs, "--out", str(flags.runs)]
            subprocess.run([sys.executable, "-m", "oarlock", *sweep], check=True, stdout=sys.stderr)
            variants = [f"{key}={value}" for value in values]
            report(config, variants, flags.runs, flags.seeds, flags.episodes)
        if name in PUBLISHED:
            print(f"\nIn the paper, {PUBLISHED[name]}.")


if __name__ == "__main__":
    main()
