"""What the adapter adds to an env's own step, and what its checks add to a whole run.

    python benchmarks/adapter_cost.py
    python benchmarks/adapter_cost.py --against OTHER/.venv/bin/python

The second also times ddpg-pendulum and maddpg-spread's envs under another install of Oarlock, and
gives the difference as a share of a training step here. It needs a quiet machine.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import timeit

import gymnasium
import numpy as np

import oarlock
from oarlock.config import files
from oarlock.envs import make_envs

RUNS = {"ddpg-pendulum": 10_000, "maddpg-spread": 100_000}  # and the steps that are timed


def mean_times(plays, steps, repeats):
    """CPU microseconds a step for each of ``plays``, which take turns to meet the same load."""
    timers = [timeit.Timer(play, timer=time.process_time) for play in plays]
    times = [[timer.timeit(1) for timer in timers] for _ in range(repeats)]
    return np.mean(times, axis=0) / steps * 1e6


def batch_play(env_id, copies, kwargs, steps):
    envs = make_envs(env_id, copies, kwargs)
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, copies, envs.team.action_size))
    actions = list(actions.astype(np.float32))
    envs.reset(0)

    def play():
        for action in actions:
            envs.step(action)

    return play


def bare_play(copies, steps):
    """Pendulum's own steps and seeded resets, on the same actions."""
    envs = [gymnasium.make("Pendulum-v1", disable_env_checker=True) for _ in range(copies)]
    actions = np.random.default_rng(0).uniform(-2, 2, (steps, copies, 1)).astype(np.float32)
    rounds = [list(zip(envs, row, strict=True)) for row in actions]
    for env in envs:
        env.reset(seed=0)

    def play():
        for pairs in rounds:
            for env, action in pairs:
                if env.step(action)[3]:
                    env.reset(seed=0)

    return play


def config_step(name, steps, repeats):
    """Microseconds for each step of one copy of a shipped config's env."""
    env = files.read(files.find(name))["env"]
    copies = env.get("copies", 1)
    play = batch_play(env["id"], copies, env.get("kwargs"), steps)
    return mean_times([play], steps, repeats)[0] / copies


def training_step(name, steps):
    """Microseconds a step, over the second half of a short run."""
    marks = []
    keys = {"total_steps": steps, "threads": 1, "eval.every": 0, "log.every": steps // 10}
    with tempfile.TemporaryDirectory() as folder:
        note = [lambda report: marks.append(time.perf_counter())]
        oarlock.train(name, keys, out=f"{folder}/run", progress=False, callbacks=note)
    return float(np.median(np.diff(marks[5:10]))) / (steps // 10) * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=400)
    parser.add_argument("--against", help="the Python of another install")
    parser.add_argument("--only", choices=RUNS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    size = args.steps, args.repeats
    if args.only:
        print(config_step(args.only, *size))
        return
    for copies in (1, 16):
        plays = bare_play(copies, args.steps), batch_play("Pendulum-v1", copies, {}, args.steps)
        bare, whole = mean_times(plays, *size)
        print(
            f"Pendulum x{copies}: the env {bare / copies:.1f} us a copy, "
            f"the adapter {(whole - bare) / copies:.2f} us more"
        )
    for name, steps in RUNS.items() if args.against else ():
        options = [__file__, f"--only={name}", f"--steps={args.steps}", f"--repeats={args.repeats}"]
        here, there = (
            float(subprocess.check_output([python, *options]))
            for python in (sys.executable, args.against)
        )
        whole = training_step(name, steps)
        print(
            f"{name}: envs {here:.2f} us a step here and {there:.2f} there; "
            f"{(here - there) / whole:+.1%} of a training step of {whole:.1f} us"
        )


if __name__ == "__main__":
    main()
