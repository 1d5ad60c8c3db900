"""The gauntlet's tasks. A cell is a task and an algorithm, with the steps that it gets."""

from pathlib import Path
from typing import Any, NamedTuple

OPERATIONS = Path(__file__).with_name("operations.py")
DISCRETE = {"dqn": 50_000, "ppo": 100_000, "a2c": 200_000}
CONTINUOUS = {"sac": 20_000, "td3": 20_000, "ppo": 100_000, "a2c": 200_000}


class Task(NamedTuple):
    id: str
    steps: dict[str, int]  # by algorithm
    reference: float | None  # the score that closes the gap; None for the task's own script
    is_held_out: bool = False  # no default was chosen with a run on it
    is_team: bool = False

    @property
    def name(self) -> str:
        return self.id.rpartition(":")[2].rpartition("/")[2]

    def env(self, algorithm: str) -> dict[str, Any]:
        """The config's `env`."""
        if self.reference is None:
            return {"id": self.id, "kwargs": {"discrete": algorithm == "dqn"}}
        if self.id.startswith("MiniGrid"):  # its observation also has a sentence
            return {"id": self.id, "wrappers": ["minigrid.wrappers:ImgObsWrapper"]}
        return {"id": self.id}


def operation(name: str, is_held_out: bool = False) -> Task:
    return Task(f"{OPERATIONS}:{name}", DISCRETE | CONTINUOUS, None, is_held_out)


TASKS = [
    # The best score in the benchmark of RL Baselines3 Zoo, which is tuned for each task.
    Task("CartPole-v1", DISCRETE, 500),
    Task("Acrobot-v1", {"dqn": 400_000, "ppo": 100_000}, -69.1),
    Task("MountainCar-v0", {"dqn": 400_000}, -100.8),
    Task("MountainCarContinuous-v0", {"sac": 100_000}, 96.7),
    Task("Pendulum-v1", {"sac": 20_000, "td3": 20_000, "ppo": 200_000}, -151.3),
    Task("LunarLander-v3", {"dqn": 400_000, "ppo": 500_000}, 242.1),
    Task("LunarLanderContinuous-v3", {"sac": 50_000, "ppo": 300_000}, 278.0, True),
    Task("BipedalWalker-v3", {"sac": 800_000}, 329.8),
    # The best that any policy can expect, to two digits.
    Task("Taxi-v4", {"dqn": 200_000, "ppo": 300_000}, 7.9),
    Task("FrozenLake-v1", DISCRETE, 0.74, True),
    Task("MiniGrid-Empty-Random-6x6-v0", {"dqn": 50_000, "ppo": 50_000}, 0.97),
    Task("MiniGrid-DoorKey-5x5-v0", {"dqn": 100_000, "ppo": 100_000}, 0.97, True),
    *map(operation, ("Arbitrage", "Stock", "Heating")),
    *(operation(name, True) for name in ("Dosing", "Servers", "Fishery")),
    # A team's return, summed over its agents. Foraging pays 1 for all the food.
    Task("Foraging-8x8-2p-2f-coop-v3", {"mappo": 5_000_000, "qmix": 10**7}, 1, is_team=True),
    Task("Foraging-10x10-3p-3f-v3", {"mappo": 5_000_000, "qmix": 10**7}, 1, is_team=True),
    # The best of our own tuned configs.
    Task("simple_spread", {"mappo": 2_000_000, "maddpg": 500_000}, -19.9, is_team=True),
    Task("simple_speaker_listener", {"mappo": 2_000_000, "maddpg": 500_000}, -14.6, is_team=True),
    Task("simple_reference", {"mappo": 2_000_000, "maddpg": 500_000}, -34.4, True, True),
    # Three walkers are each paid about 110 for carrying the package to the end.
    Task("sisl/multiwalker-v10", {"mappo": 200_000}, 330, True, True),
]
