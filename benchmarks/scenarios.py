"""Trains the shipped config of each mpe2 scenario, and sets it against random play on mpe2.

    python benchmarks/scenarios.py [CONFIG ...]

In a contest each side meets a random opponent. The margin is over the same side playing at random,
with its standard error. Exits with status 1 unless every margin is over two standard errors.
"""

import argparse
from pathlib import Path

import numpy as np
from learning import trained

import oarlock
from oarlock.config import files
from oarlock.envs import EnvBatch, make_envs
from oarlock.envs.mpe import mpe_modules


def sides_of(names: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Which agents belong to each side, the adversaries first."""
    hostile = np.array(["adversary" in name or name.startswith("eve") for name in names])
    return (
        {"adversaries": hostile, "good agents": ~hostile} if hostile.any() else {"team": ~hostile}
    )


def play(envs: EnvBatch, policy: oarlock.Policy, trained: np.ndarray, episodes: int) -> np.ndarray:
    """Returns [episodes, agents], with the agents outside ``trained`` acting at random."""
    columns = trained.repeat(envs.team.action_sizes)
    rng, obs = np.random.default_rng(0), envs.reset(0)
    returns, total = [], np.zeros((envs.copies, len(envs.team)))
    while len(returns) < episodes:  # all episodes are equally long
        random = rng.uniform(-1, 1, (envs.copies, envs.team.action_size))
        step = envs.step(np.where(columns, policy.agent.exploit(obs), random))
        obs, total = step.obs, total + step.reward
        returns.extend(total[step.ended])
        total[step.ended] = 0
    return np.array(returns)


def main() -> None:
    envs_of = {name: files.read(path)["env"] for name, path in files.shipped().items()}
    particle_configs = [name for name, env in envs_of.items() if env["id"] in mpe_modules()]
    parser = argparse.ArgumentParser(description="Each mpe2 scenario against random play.")
    parser.add_argument("configs", nargs="*", default=particle_configs)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--runs", type=Path, default=Path("runs/benchmarks"))
    flags = parser.parse_args()

    print("| config | side | random | trained | margin |\n| --- | --- | --- | --- | --- |")
    all_beat_random = True
    for name in flags.configs:
        policy, env = oarlock.load(trained(name, 0, [], flags.runs)[0]), envs_of[name]
        envs = make_envs(
            env["id"], 10, env.get("kwargs"), reference=True, frame_stack=env.get("frame_stack", 1)
        )
        baseline = play(envs, policy, np.zeros(len(envs.team), bool), flags.episodes)
        for side, agents in sides_of(envs.team.names).items():
            random = baseline[:, agents].mean(axis=1)
            ours = play(envs, policy, agents, flags.episodes)[:, agents].mean(axis=1)
            margin, error = (ours - random).mean(), (ours - random).std(ddof=1) / len(ours) ** 0.5
            all_beat_random &= margin > 2 * error
            figures = f"{random.mean():.1f} | {ours.mean():.1f} | {margin:+.1f} ± {error:.1f}"
            print(f"| `{name}` | {side} | {figures} |", flush=True)
    raise SystemExit(0 if all_beat_random else 1)


if __name__ == "__main__":
    main()
