"""Trains predators against the scripted prey of examples/, and counts their touches on mpe2.

    python benchmarks/predators.py [--seeds N] [KEY=VALUE ...]

Random predators meet the same prey, on the same episodes. Exits with status 1 unless each seed's
predators touch it three times as often.
"""

import argparse
from pathlib import Path

import oarlock
from oarlock.config.files import parse_overrides
from oarlock.policies.cross_play import Choice
from oarlock.policies.scoring import open_match, with_eval_keys
from oarlock.runs.run import has_ended
from oarlock.runs.stored_config import read_config

CONFIG = Path(__file__).parents[1] / "examples" / "chase.yaml"
TIMES_RANDOM = 3


def touches(run: oarlock.Run, guests: list[str], episodes: int, seed: int) -> float:
    def read(stored: oarlock.Run) -> oarlock.config.Config:
        return read_config(stored, trusted=True, needs_env=True)

    config = with_eval_keys(read(run), episodes=episodes)
    with open_match(run, config, seed, Choice(False, None), "cpu", read, guests) as match:
        return match.score()["measures"]["touches"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Predators against a scripted fleeing prey.")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=300)
    parser.add_argument("--runs", type=Path, default=Path("runs/predators"))
    flags = parser.parse_args()

    print("| seed | seconds | trained | random | ratio |\n" + "| --- " * 5 + "|")
    all_reach = True
    for seed in range(flags.first_seed, flags.first_seed + flags.seeds):
        folder = flags.runs / ",".join([f"seed{seed}", *flags.overrides])
        keys = {"seed": seed, "threads": 1, **parse_overrides(flags.overrides)}
        if not folder.exists():
            oarlock.train(CONFIG, keys, out=folder, progress=False)
        run = oarlock.Run(folder)
        if not has_ended(run):
            oarlock.resume(run, progress=False)
        ours, random = (touches(run, x, flags.episodes, seed) for x in ([], ["adversary_*=random"]))
        all_reach &= ours >= TIMES_RANDOM * random > 0
        ratio = f"{ours / random:.1f}" if random else ""
        seconds = run.metrics[-1]["seconds"]
        print(f"| {seed} | {seconds:.0f} | {ours:.2f} | {random:.2f} | {ratio} |", flush=True)
    raise SystemExit(0 if all_reach else 1)


if __name__ == "__main__":
    main()
