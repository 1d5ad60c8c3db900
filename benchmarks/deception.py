"""Why the good agents of simple_adversary end on their target less often than in the MADDPG paper.

    python benchmarks/deception.py [--seeds N]

The table gives the share of episodes that end with a good agent within each distance of the target:
for scripted teams, which need no training, and then for MADDPG. Each plays in mpe2's world and in
the paper's (openai/multiagent-particle-envs), which differs in three ways:

- velocity is updated before position, so a push moves an agent in the same step;
- an action is five weights, so an agent can push gently, where mpe2's default is all or nothing;
- the adversary pays the square of its distance.

In neither world does an agent observe its own velocity.
"""

import argparse
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np

import oarlock
from oarlock.envs import Observation
from oarlock.envs.particles import ParticleBatch
from oarlock.envs.particles.adversary import ADVERSARY, Adversary
from oarlock.envs.particles.batch import DIRECTIONS
from oarlock.envs.particles.measures import REACHED_WITHIN
from oarlock.envs.particles.world import TIME_STEP, VELOCITY_KEPT, World
from oarlock.envs.shaping import ShapedBatch
from oarlock.runs.run import has_ended

STEPS = 25
TOUCHING = 0.15 + 0.08  # an agent's radius and a landmark's
DISTANCES = (0.1, REACHED_WITHIN, TOUCHING, 0.3, 0.4, 0.5)
GOOD = [1, 2]
WORLDS = {
    "mpe2's": {},
    "mpe2's, velocity first": {"velocity_first": True},
    "mpe2's, gentle pushes": {"gentle": True},
    "the paper's": {"velocity_first": True, "gentle": True, "squared": True},
}
TRAINED = (("mpe2's", 1), ("the paper's", 1), ("mpe2's", 2))  # each with its env.frame_stack
Act = Callable[[Observation], np.ndarray]


class VelocityFirst(World):
    def advance(self, force: np.ndarray) -> None:
        self.velocity[...] = self.velocity * VELOCITY_KEPT + force * TIME_STEP
        self.position[: self.agents] += self.velocity * TIME_STEP
        self.measure()


class SquaredAdversary(Adversary):
    def reward(self, world: World) -> np.ndarray:
        reward = super().reward(world)
        reward[ADVERSARY] = -np.square(reward[ADVERSARY])
        return reward


class Deception(ParticleBatch):
    """mpe2's simple_adversary, with any of the paper's three differences."""

    def __init__(
        self, copies: int, velocity_first: bool = False, gentle: bool = False, squared: bool = False
    ) -> None:
        super().__init__((SquaredAdversary if squared else Adversary)(2), copies, STEPS, gentle)
        if velocity_first:
            self.world = VelocityFirst(self.scenario, copies)


def final_distances(act: Act, envs: ParticleBatch | ShapedBatch) -> np.ndarray:
    """[episodes]: from the nearest good agent to the target, as an episode ends."""
    obs = envs.reset(0)
    for _ in range(STEPS):
        step = envs.step(act(obs))
        obs = step.obs
    # A good agent's observation begins with the way to the target. Of a stack, take the newest.
    own = [step.final.values[:, envs.team.obs_slices[agent]][:, -10:-8] for agent in GOOD]
    return np.linalg.norm(own, axis=2).min(axis=0)


def scripted(envs: Deception, lookahead: float, gain: float) -> Act:
    """The good agents split between the landmarks, and the adversary stands still.

    Each pushes in proportion to the way left, less ``lookahead`` times the way it would coast. That
    needs its velocity, so only a team with no ``lookahead`` uses no more than it observes.
    """
    world = envs.world

    def act(obs: Observation) -> np.ndarray:
        ways = np.array([world.to_landmarks(agent) for agent in GOOD])
        lengths = np.square(ways).sum(axis=2)  # [agents, landmarks, copies]
        crossed = lengths[0, 1] + lengths[1, 0] < lengths[0, 0] + lengths[1, 1]
        way = np.where(crossed, ways[[0, 1], [1, 0]], ways[[0, 1], [0, 1]])  # [agents, 2, copies]
        push = gain * (way - lookahead * world.velocity[GOOD] * TIME_STEP / (1 - VELOCITY_KEPT))
        along = np.einsum("adc,dm->cam", push, DIRECTIONS)  # [copies, agents, moves]
        if envs.continuous:
            along = 2 * along.clip(0, 1) - 1
        else:
            along[..., 0] = 0.5  # stay, unless half a push is wanted
        return np.hstack([np.zeros((envs.copies, 5)), *along.swapaxes(0, 1)]).astype(np.float32)

    return act


def best_scripted(world: dict[str, bool], knows_velocity: bool, episodes: int) -> np.ndarray:
    """The distances at the gain that does best on our measure."""
    tried = []
    for gain in np.geomspace(0.25, 16, 19):
        envs = Deception(episodes, **world)
        tried.append(final_distances(scripted(envs, float(knows_velocity), gain), envs))
    return max(tried, key=lambda distances: np.mean(distances < REACHED_WITHIN))


def trained(world: str, stack: int, steps: int, seed: int, flags: argparse.Namespace) -> np.ndarray:
    options = WORLDS[world]
    config = "maddpg-adversary" + "-continuous" * options.get("gentle", False)
    folder = flags.runs / "-".join([*options, f"stack{stack}", f"steps{steps}"]) / f"seed{seed}"
    if not folder.exists():
        keys = {"env": None, "env.id": f"{__file__}:Deception", "env.copies": 100, "seed": seed}
        keys |= {"env.kwargs": options, "env.frame_stack": stack, "total_steps": steps}
        keys |= {"threads": 1, "eval.every": 0, "checkpoint.every": 0}
        oarlock.train(config, keys, out=folder, progress=False)
    elif not has_ended(oarlock.Run(folder)):
        oarlock.resume(folder, progress=False)
    envs = ShapedBatch(Deception(flags.episodes, **options), stack, None)
    return final_distances(oarlock.load(folder).agent.exploit, envs)


def show(labels: list[str], distances: list[np.ndarray]) -> None:
    """One row: means over the seeds, and for our measure also their range."""
    rates = np.mean(np.less.outer(distances, DISTANCES), axis=1)  # [seeds, distances]
    cells = [f"{rate:.2f}" for rate in rates.mean(axis=0)]
    if len(rates) > 1:
        cells[1] += f" ({rates[:, 1].min():.2f} to {rates[:, 1].max():.2f})"
    print(f"| {' | '.join(labels + cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Deception: scripts, distances and two worlds.")
    parser.add_argument("--seeds", type=int, default=3, help="0 for the scripted teams alone")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--steps", type=int, nargs="+", default=[150_000, 750_000])
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--runs", type=Path, default=Path("runs/deception"))
    flags = parser.parse_args()
    print(f"| team | world | {' | '.join(f'{x:.2f}' for x in DISTANCES)} |")
    print("| --- " * (2 + len(DISTANCES)) + "|")
    show(["script, told its velocity", "mpe2's"], [best_scripted({}, True, flags.episodes)])
    for name, world in WORLDS.items():
        show(["script", name], [best_scripted(world, False, flags.episodes)])
    seeds = range(flags.first_seed, flags.first_seed + flags.seeds)
    for (world, stack), steps in product(TRAINED, flags.steps) if seeds else ():
        team = f"MADDPG, {steps:,} steps" + ", two observations" * (stack > 1)
        show([team, world], [trained(world, stack, steps, seed, flags) for seed in seeds])


if __name__ == "__main__":
    main()
