"""Trains a config over seeds, and scores each final policy on episodes that training never saw.

    python benchmarks/learning.py maddpg-spread --seeds 0 1 2 3 4 --episodes 500

The score is the mean return over agents; with --team, their sum.
Runs are kept under --runs. One that is already there is finished if need be, and scored.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import oarlock
from oarlock.config import files
from oarlock.envs import make_envs
from oarlock.runs.run import has_ended

NEAR = 0.15  # the distance at which speaker_listener's target counts as reached


def peak_megabytes(config: str, keys: list[str], out: Path) -> float:
    """Trains in a process of its own, and gives the most memory that it held."""
    command = [sys.executable, "-m", "oarlock", "train", config, *keys, "--out", str(out)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Training {config} {' '.join(keys)} failed.")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def trained(config: str, seed: int, keys: list[str], runs: Path) -> tuple[oarlock.Run, str]:
    """The finished run, and its peak memory as text if it was trained just now."""
    out, memory = runs / "-".join([Path(config).stem, *keys, f"seed{seed}"]), ""
    if not out.exists():
        memory = f", {peak_megabytes(config, [*keys, f'seed={seed}'], out):.0f} MB"
    elif not has_ended(oarlock.Run(out)):
        subprocess.run([sys.executable, "-m", "oarlock", "resume", out], check=True)
    return oarlock.Run(out), memory


def final_return(run: oarlock.Run, episodes: int, metric: str) -> float:
    if files.read(run.path / "config.yaml")["eval"]["episodes"] == episodes:
        return run.metrics[-1][f"eval/{metric}"]  # the run ended with just such an evaluation
    return evaluated(run, episodes)[metric]


def evaluated(run: oarlock.Run, episodes: int, *flags: str) -> dict[str, Any]:
    command = [
        "-m",
        "oarlock",
        "eval",
        os.fspath(run),
        "--json",
        "--trust",
        "--episodes",
        str(episodes),
    ]
    return json.loads(subprocess.check_output([sys.executable, *command, *flags]))


def share_reached(run: oarlock.Run, episodes: int) -> float:
    """On mpe2, how often the listener ends near its target. The reward is -distance ** 2."""
    env = files.read(run.path / "config.yaml")["env"]
    envs = make_envs(env["id"], 1, env["kwargs"], reference=True)
    agent, obs, last_rewards = oarlock.load(run).agent, envs.reset(0), []
    while len(last_rewards) < episodes:
        step = envs.step(agent.exploit(obs))
        obs = step.obs
        last_rewards.extend(step.reward[step.ended, 0])
    return float(np.mean(np.sqrt(-np.array(last_rewards)) < NEAR))


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a config over seeds, and scores it.")
    parser.add_argument("config")
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--team", action="store_true", help="the sum over agents, not the mean")
    parser.add_argument("--reached", action="store_true", help="score speaker_listener's successes")
    parser.add_argument("--runs", type=Path, default=Path("runs/benchmarks"))
    flags = parser.parse_args()

    metric, scores = "team_return" if flags.team else "return", []
    score = share_reached if flags.reached else partial(final_return, metric=metric)
    for seed in flags.seeds:
        run, memory = trained(flags.config, seed, flags.keys, flags.runs)
        scores.append(score(run, flags.episodes))
        cost = "{step:,} steps, {seconds:.0f} s".format_map(run.metrics[-1])
        print(f"{run.path.name}: {scores[-1]:.3f} ({cost}{memory})", flush=True)
        if (wins := run.metrics[-1].get("eval/measure/success_rate")) is not None:
            print(f"  success rate in its last evaluation: {wins:.3f}")
    print(f"median {statistics.median(scores):.3f}, worst {min(scores):.3f}")
    if not flags.reached:
        print(f"random play {evaluated(run, flags.episodes, '--with', '*=random')[metric]:.3f}")


if __name__ == "__main__":
    main()
