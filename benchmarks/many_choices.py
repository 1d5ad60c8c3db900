"""Time and memory as the choices of a Discrete action grow tenfold. Run it on a quiet machine."""

import tempfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from learning import peak_megabytes

import oarlock

KEYS = {"ppo": "rollout_steps=64 epochs=2", "ddpg": "warmup_steps=64 batch_size=16"}
UNTIMED, TIMED = 128, 384


class Choices(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (4,))

    def __init__(self, count: int) -> None:
        self.action_space = gymnasium.spaces.Discrete(count)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self.np_random.random(4, np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        ends = self.np_random.random() < 0.02
        return self.np_random.random(4, np.float32), action / self.action_space.n, ends, False, {}


def measure(algorithm: str, count: int) -> tuple[float, float]:
    """The seconds of the timed steps, and the peak megabytes."""
    keys = f"{KEYS[algorithm]} env.kwargs.count={count} total_steps={UNTIMED + TIMED + 64}"
    keys += f" hidden=[16] threads=1 log.every={UNTIMED} eval.every=0 eval.episodes=1"
    with tempfile.TemporaryDirectory() as folder:
        config, out = Path(folder, "config.yaml"), Path(folder, "run")
        config.write_text(f"algorithm: {algorithm}\nenv: {{id: '{__file__}:Choices'}}\n")
        megabytes = peak_megabytes(str(config), keys.split(), out)
        seconds = {line["step"]: line["seconds"] for line in oarlock.Run(out).metrics}
    return seconds[UNTIMED + TIMED] - seconds[UNTIMED], megabytes


if __name__ == "__main__":
    for name in KEYS:
        (few, _), (many, megabytes) = (measure(name, count) for count in (3_000, 30_000))
        print(
            f"{name}: {few:.2f} s for 3,000 choices and {many:.2f} s for 30,000, "
            f"{many / few:.1f} times as long, in {megabytes:.0f} MB"
        )
