"""Oarlock's speed as a ratio to a peer's, measured in turn. Run it on a quiet machine.

    python benchmarks/speed.py [CASE ...] [--epymarl CHECKOUT]

Each side runs in a process of its own, and is timed in its steady state: stepping, acting, replay
and updates, without start-up, warm-up or evaluation. peers/requirements.txt says how to install
the peers, and ceilings.py what the last row of a case is.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ceilings

HERE = Path(__file__).resolve().parent
PEERS_PYTHON = HERE.parent / ".peers" / "bin" / "python"
PLAIN_REPLAY = "env.copies=1 replay.n_step=1 hold_steps=1 normalise_rewards=false"  # as peers
EXAMPLES = HERE.parent / "examples"
LEFT_OUT: set[str] = set()  # the sides that --without names
Side = Callable[[], float]  # measures steps a second


def output_of(*command: object) -> str:
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return result.stdout


def peer_report(script: str, *flags: object, python: Path | str = PEERS_PYTHON) -> dict[str, Any]:
    if not Path(python).exists():
        raise SystemExit(f"There is no {python}. See {HERE / 'peers' / 'requirements.txt'}.")
    return json.loads(output_of(python, HERE / "peers" / script, *flags).splitlines()[-1])


def peer(script: str, flags: str, python: Path | str = PEERS_PYTHON) -> float:
    return peer_report(script, *flags.split(), python=python)["steps_per_second"]


def ours(config: str, untimed: int, timed: int, keys: str = "", threads: int = 1) -> float:
    """``oarlock train``, timed between two lines of its metrics. Both counts divide ``untimed``."""
    with tempfile.TemporaryDirectory() as folder:
        settings = f"total_steps={untimed + timed + 1} log.every={min(untimed, timed)} {keys}"
        settings += f" threads={threads} device=cpu eval.every=0 checkpoint.every=0"
        settings += " eval.episodes=1 eval.max_steps=200"
        output_of(
            sys.executable, "-m", "oarlock", "train", config, *settings.split(), "--out", folder
        )
        lines = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
        seconds = {line["step"]: line["seconds"] for line in lines}
    return timed / (seconds[untimed + timed] - seconds[untimed])


def world(copies: int, steps: int, reference: bool) -> float:
    import numpy as np

    from oarlock.envs import make_envs

    envs = make_envs("simple_spread", copies, reference=reference)
    actions = np.random.default_rng(0).random((50, copies, envs.team.action_size), np.float32)
    envs.reset(0)
    envs.step(actions[0])
    start = time.perf_counter()
    for step in range(steps):
        envs.step(actions[step % 50])
    return steps * copies / (time.perf_counter() - start)


def pendulum(algorithm: str, width: int, batch: int, steps: int, rounds: int) -> None:
    """``steps`` are timed for the fast sides, and a tenth as many for the slow ones."""
    hidden, name = [width, width], algorithm.upper()
    keys = f"algorithm={algorithm} hidden=[{width},{width}] normalise_obs=false"  # no peer does
    if algorithm == "ppo":
        config, products = "ppo-cartpole", partial(ceilings.on_policy, [3, *hidden, 1], 4)
        keys += " env.id=Pendulum-v1 env.copies=16 rollout_steps=128 epochs=4"
        keys += f" minibatches={2048 // batch}"
    else:
        config = "sac-pendulum" if algorithm == "sac" else "ddpg-pendulum"
        keys += f" batch_size={batch} warmup_steps=100 {PLAIN_REPLAY}"
        keys += " logit_penalty=0" * (algorithm != "sac")
        products = partial(ceilings.off_policy, [3, *hidden, 1], [4, *hidden, 1], batch, algorithm)
    flags = f"{algorithm} --width {width} --batch {batch} --steps"
    sides: dict[str, Side] = {"Oarlock": partial(ours, config, steps // 5, steps, keys)}
    sides["RLtools"] = partial(peer, "rltools_pendulum.py", f"{flags} {steps}")
    for title, script in (("Stable-Baselines3", "sb3"), ("SBX", "sbx")):
        sides[title] = partial(peer, f"{script}_pendulum.py", f"{flags} {max(steps // 10, 200)}")
    compare(f"{name}, {width}x{width}, batch {batch}", sides | {"products alone": products}, rounds)


def foraging(algorithm: str, steps: int, checkout: Path | None, rounds: int) -> None:
    """``steps`` are timed for EPyMARL, and more for Oarlock. peers/ has both sides' settings."""
    title = f"{algorithm} on Foraging-8x8-2p-2f-coop-v3"
    if checkout is None:
        print(f"{title}: not run. Give --epymarl a checkout of github.com/uoe-agents/epymarl.")
        return
    config, last = str(HERE / "peers" / f"epymarl-{algorithm}.yaml"), {}

    def epymarl() -> float:
        last.update(peer_report("epymarl_foraging.py", checkout, algorithm, "--steps", steps))
        return last["steps_per_second"]

    sides: dict[str, Side] = {
        "Oarlock": partial(ours, config, steps, 6 * steps),
        # Any wrapper makes a run step the package's own env, and this one does nothing.
        "on lbforaging": partial(ours, config, steps, 2 * steps, "env.wrappers=gymnasium:Wrapper"),
        "EPyMARL": epymarl,
    }
    if algorithm == "mappo":  # its learner's process alone: the most that more cores could give
        sides["EPyMARL, envs free"] = lambda: last["learner_steps_per_second"]
    rates = compare(title, sides, rounds)
    print(f"  on lbforaging, to EPyMARL: {ratio(rates, 1, 2)}", flush=True)


def example(rounds: int) -> None:
    keys = f"batch_size=100 warmup_steps=100 normalise_obs=false {PLAIN_REPLAY}"
    own = f"{keys} algorithm={EXAMPLES / 'custom_algorithm.py'}:SACConfig"
    sides: dict[str, Side] = {
        "compiled": partial(ours, "sac-pendulum", 1000, 5000, own),
        "compile=false": partial(ours, "sac-pendulum", 200, 400, f"{own} compile=false"),
        "built-in SAC": partial(ours, "sac-pendulum", 1000, 5000, keys),
    }
    compare("The example algorithm, 64x64, batch 100", sides, rounds)


def ratio(rates: list[list[float]], one: int, other: int) -> str:
    ratios = sorted(row[one] / row[other] for row in rates)
    return f"ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"


def compare(title: str, sides: dict[str, Side], rounds: int) -> list[list[float]]:
    """Gives the rates, [rounds, sides]."""
    sides = {name: side for name, side in sides.items() if name not in LEFT_OUT}
    rates = [[side() for side in sides.values()] for _ in range(rounds)]
    print(title)
    for index, name in enumerate(sides):
        line = f"  {name:<18} {statistics.median(row[index] for row in rates):>10,.0f} steps/s"
        print(line + f"   {ratio(rates, 0, index)}" * bool(index), flush=True)
    return rates


def cases(rounds: int, epymarl: Path | None = None) -> dict[str, Callable[[], object]]:
    maddpg: dict[str, Side] = {
        "Oarlock": partial(ours, "maddpg-spread-paper", 30_000, 60_000),
        "PARL": partial(peer, "parl_maddpg.py", "--steps 3000", sys.executable),
        "AgileRL": partial(peer, "agilerl_maddpg.py", "--steps 3000"),
        # Three agents each learn from 1,024 rows for every 100 steps.
        "products alone": partial(
            ceilings.off_policy, [18, 64, 64, 5], [69, 64, 64, 1], 30.72, "ddpg"
        ),
    }
    worlds: dict[str, Side] = {
        "200 copies": partial(world, 200, 3000, False),
        "mpe2": partial(world, 1, 3000, True),
    }
    a2c: dict[str, Side] = {
        "Oarlock": partial(ours, str(EXAMPLES / "a2c-atari.yaml"), 800, 4800, "", 2),
        "Stable-Baselines3": partial(peer, "sb3_a2c.py", "--steps 2400 --processes"),
        "PARL": partial(peer, "parl_a2c.py", "--steps 1200", sys.executable),
        "emulator alone": partial(ceilings.emulator, 2),
    }
    recurrent: dict[str, Side] = {
        "Oarlock": partial(ours, str(EXAMPLES / "memory-cartpole.yaml"), 5120, 25_600),
        "sb3-contrib": partial(peer, "sb3_recurrent.py", "--steps 2048"),
    }
    return {
        "a2c": lambda: compare("a2c-atari, two threads", a2c, rounds),
        "maddpg": lambda: compare("maddpg-spread-paper", maddpg, rounds),
        "td3": partial(pendulum, "td3", 256, 256, 1000, rounds),
        "td3-small": partial(pendulum, "td3", 64, 100, 10_000, rounds),
        "sac-small": partial(pendulum, "sac", 64, 100, 10_000, rounds),
        "ppo-small": partial(pendulum, "ppo", 64, 256, 102_400, rounds),
        "mappo": partial(foraging, "mappo", 10_000, epymarl, rounds),
        "qmix": partial(foraging, "qmix", 3000, epymarl, rounds),
        "qmix-defaults": partial(foraging, "qmix-defaults", 3000, epymarl, rounds),
        "example": partial(example, rounds),
        "recurrent": lambda: compare("Recurrent PPO on CartPole", recurrent, rounds),
        "world": lambda: compare("simple_spread", worlds, rounds),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Oarlock's speed as a ratio to a peer's.")
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(cases(0))}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--epymarl", type=Path, help="a checkout of it, for mappo and qmix")
    parser.add_argument("--without", nargs="+", default=[], help="peers to leave out, such as SBX")
    flags = parser.parse_args()
    LEFT_OUT.update(flags.without)
    for case in set(flags.cases) - cases(0).keys():
        parser.error(f"there is no case {case!r}")
    for case in flags.cases or cases(0):
        cases(flags.rounds, flags.epymarl)[case]()
