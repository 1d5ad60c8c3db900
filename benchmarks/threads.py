"""What a second thread gives a run, beside what a second run gains. Run it on a quiet machine.

    python benchmarks/threads.py

The last figures are a model. Amdahl's law gives the share of a step that two threads divide, and
from that the gain on more cores. It leaves out what more cores would lose to memory and to waiting.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

from speed import PLAIN_REPLAY, compare, ours

TD3 = f"algorithm=td3 hidden=[256,256] batch_size=256 warmup_steps=100 {PLAIN_REPLAY}"
CASES = {
    "td3": partial(ours, "ddpg-pendulum", 250, 750, TD3),
    "maddpg": partial(ours, "maddpg-spread-paper", 30_000, 30_000, ""),
    "mappo": partial(ours, "mappo-warehouse", 81_920, 245_760, ""),
}


def two_runs(case: str) -> float:
    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(CASES[case], (1, 1)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="What a second thread gives a run.")
    parser.add_argument("cases", nargs="*", default=[*CASES], help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    for case in flags.cases:
        sides = {"two threads": partial(CASES[case], 2), "one": partial(CASES[case], 1)}
        rates = compare(case, sides | {"two runs": partial(two_runs, case)}, flags.rounds)
        shared = min(max(2 - 2 / median(two / one for two, one, _ in rates), 0), 1)
        gains = [f"{1 / (1 - shared + shared / cores):.1f} on {cores}" for cores in (8, 16)]
        print(f"  modelled: {' and '.join(gains)} cores", flush=True)
