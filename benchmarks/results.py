"""Measures the figures of docs/results.md. Run it again, and it goes on where it stopped.

    python benchmarks/results.py [NAME ...] [--rejax PYTHON] [--epymarl DIR] [--jaxmarl DIR]

What a measurement prints is kept in runs/results/NAME.txt. Speeds are taken first, one at a time,
so leave the machine quiet. Learning runs then fill the cores, for many hours. A measurement that
needs one of those options is left out without it. peers/requirements.txt has the other peers.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from string import Formatter

HERE = Path(__file__).resolve().parent
OUT = HERE.parent / "runs" / "results"
OPTIONS = {
    "rejax": "a Python with the packages that against_rejax.py and peers/jaxmarl_mappo.py name",
    "epymarl": "a checkout of EPyMARL",
    "jaxmarl": "a checkout of JaxMARL",
}

# Each command is a script of this folder or `oarlock`, with its arguments.
SPEEDS = {
    "rejax": "against_rejax.py {rejax}",
    "jaxmarl": "against_jaxmarl.py {jaxmarl} {rejax}",
    "peers": "speed.py td3-small sac-small ppo-small td3 example recurrent maddpg a2c world",
    "epymarl": "speed.py mappo qmix qmix-defaults --epymarl {epymarl}",
    "threads": "threads.py",
    "first-step": "first_step.py",
    "processes": "processes.py sleep",
    "vector-cost": "vector_cost.py",
    "worlds": "worlds.py",
    "team-size": "team_size.py 3 12 30 60 100 --figure runs/results/team_size.png",
    "cluster-speed": "cluster_speed.py atari uneven scaling",
    "cluster-model": "cluster_model.py impala-pong sleeping",
}
THREE, ONE = "--seeds 0 1 2", "--seeds 0"
CONFIGS = {
    **dict.fromkeys(("a2c-cartpole", "dqn-cartpole", "impala-cartpole", "ppo-cartpole"), ""),
    **dict.fromkeys(("ddpg-pendulum", "sac-pendulum", "td3-lunarlander"), ONE),
    "ddpg-mountaincar": THREE,
    "maddpg-spread": f"{THREE} --episodes 500",
    "mappo-spread": f"{ONE} --episodes 500",
    **dict.fromkeys(("mappo-foraging", "qmix-foraging"), f"{THREE} --team --episodes 200"),
    "mappo-warehouse": f"{THREE} --team",
    **{f"{name}-pong": f"{ONE} --episodes 30" for name in ("a2c", "dqn", "impala", "ppo")},
    **{f"{name}-halfcheetah": f"{ONE} --episodes 20" for name in ("ddpg", "sac", "mappo", "happo")},
    "matd3-halfcheetah": "--seeds 0 1 --episodes 20",
}
SCORES = {
    **{name: f"learning.py {name} threads=1 {flags}" for name, flags in CONFIGS.items()},
    "reach": f"learning.py examples/reach.yaml threads=1 {ONE}",
    **{
        name + suffix: f"learning.py examples/{name}.yaml threads=1 {flags}"
        for name in ("memory-cartpole", "memory-pendulum")
        for suffix, flags in (("", THREE), ("-without-gru", f"recurrent=0 {ONE}"))
    },
    **{
        f"{config}-{kind}": f"learning.py {config} env.kwargs.map_name={kind} {more} {ONE}"
        for config, kind, more in (
            ("mappo-smax", "2s3z", "total_steps=800000"),
            ("mappo-smax", "3s5z", "total_steps=1500000"),
            ("mappo-smax", "smacv2_5_units", ""),
            ("pqn-smax", "2s3z", "total_steps=800000"),
        )
    },
    "ippo-overcooked": f"learning.py ippo-overcooked total_steps=400000 {ONE}",
    "gauntlet": "gauntlet.py",
    "small-games": "games.py tic_tac_toe kuhn_poker leduc_poker",
    "plain-kuhn": "games.py kuhn_poker --plain",
    "plain-leduc": "games.py leduc_poker --plain total_steps=3e6 minibatches=8 "
    f"learning_rate.start=0.001 {ONE}",
    "connect-four": f"games.py connect_four {ONE}",
    "comparison": "oarlock compare benchmarks/comparison.yaml --jobs 1",
    "scenarios": "scenarios.py",
    "swarm": "swarm.py",
    "predators": "predators.py",
    "paper": "paper.py --jobs 1",
    "paper-extensions": "paper.py ensembles inferred-policies --seeds 3 --jobs 1",
    "deception": "deception.py --steps 750000",
    "logs": f"logs.py Stock {ONE}",
    "few-steps": "few_steps.py",
    "kills": "kills.py",
}


def measure(name: str, command: str, options: dict[str, str]) -> bool:
    """Whether it did not fail."""
    done, log = OUT / f"{name}.txt", OUT / f"{name}.log"
    if missing := [f"--{x}" for _, x, _, _ in Formatter().parse(command) if x and not options[x]]:
        print(f"{name}: left out, as it needs {' and '.join(missing)}", flush=True)
        return True
    if not done.exists():
        program, *words = (word.format_map(options) for word in command.split())
        start = ["-m", program] if program == "oarlock" else [str(HERE / program)]
        with log.open("wb") as errors:
            result = subprocess.run(
                [sys.executable, *start, *words],
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=HERE.parent,
            )
        if result.returncode:
            print(f"{name}: FAILED, see {log}", flush=True)
            return False
        done.write_bytes(result.stdout)
    print(f"== {name}\n{done.read_text(encoding='utf-8')}", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the figures of docs/results.md.")
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(SPEEDS | SCORES)}")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="learning runs at a time")
    for name, meaning in OPTIONS.items():
        parser.add_argument(f"--{name}", type=os.path.abspath, help=meaning)
    flags = parser.parse_args()
    for name in set(flags.names) - (SPEEDS | SCORES).keys():
        parser.error(f"there is no measurement {name!r}")
    OUT.mkdir(parents=True, exist_ok=True)
    outcomes: list[bool] = []
    for commands, jobs in ((SPEEDS, 1), (SCORES, flags.jobs)):
        chosen = [name for name in commands if name in flags.names or not flags.names]
        with ThreadPoolExecutor(jobs) as pool:
            running = [pool.submit(measure, name, commands[name], vars(flags)) for name in chosen]
            try:
                outcomes += [each.result() for each in running]
            finally:
                pool.shutdown(cancel_futures=True)  # after Ctrl-C, start no more
    raise SystemExit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
