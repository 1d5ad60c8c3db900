"""Exploring by noise, for DDPG and its relatives.

Continuous actions get one stream of noise for each env copy, agent and dimension.
"""

import math
from typing import Any

import numpy as np

from oarlock.agents.normaliser import Normaliser
from oarlock.agents.off_policy import OffPolicyAgent
from oarlock.algorithms import DDPG
from oarlock.backend.compiled import compiled
from oarlock.schedules import Constant, Schedule, as_schedule
from oarlock.state import Stateful


@compiled
def _add_noise(output: np.ndarray, noise: np.ndarray, scale: float, discrete: np.ndarray) -> None:
    """In place. Continuous actions are then clipped to [-1, 1], and a NaN stays."""
    noise, discrete = np.broadcast_to(noise, output.shape), np.broadcast_to(discrete, output.shape)
    for at in np.ndindex(output.shape):
        value = output[at] + np.float32(noise[at] * scale)
        output[at] = np.sign(value) if abs(value) > 1 and not discrete[at] else value


class GaussianNoise(Stateful):
    """White noise with standard deviation ``sigma``, on actions that range over [-1, 1]."""

    _declared_state = ""

    def __init__(self, sigma: float = 0.1) -> None:
        self.sigma = sigma

    def __call__(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """The next noise, shaped [copies, action_size]."""
        return self.sigma * rng.standard_normal(shape, np.float32)

    def reset(self, ended: np.ndarray | None = None) -> None:
        """Forgets the past of the copies whose episode ended; None means all."""


class OUNoise(GaussianNoise):
    """The Ornstein-Uhlenbeck process x += -theta x dt + sigma sqrt(dt) N(0, 1), from x = 0."""

    _declared_state = "position"

    def __init__(self, sigma: float = 0.2, theta: float = 0.15, dt: float = 1.0) -> None:
        if not (dt > 0 and 0 <= theta * dt <= 1):
            raise ValueError(f"OU noise needs dt > 0 and theta * dt in [0, 1], not {theta} * {dt}.")
        super().__init__(sigma)
        self.theta, self.dt = theta, dt
        self.position = np.zeros((0, 0), np.float32)

    def __call__(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        if self.position.shape != shape:
            self.position = np.zeros(shape, np.float32)
        kick = math.sqrt(self.dt) * super().__call__(rng, shape)
        self.position = (1 - self.theta * self.dt) * self.position + kick
        return self.position.copy()

    def reset(self, ended: np.ndarray | None = None) -> None:
        if self.position.size:
            self.position[slice(None) if ended is None else np.asarray(ended, bool)] = 0


class DDPGAgent(OffPolicyAgent):
    """Drives a DDPG or TD3. Observations and actions are joint rows: one, or a batch.

    ``sample`` acts at random for ``warmup_steps``. After that it adds ``noise`` to continuous
    actions, and draws discrete ones from the softmax of their logits. ``noise_scale`` multiplies
    both kinds of noise, and each agent of each copy gets any at all with ``noise_probability``.
    ``actor_lr`` and ``critic_lr``, if given, overrule the algorithm's. Schedules count the rows
    given to ``sample``.
    """

    _declared_state = "noise"

    def __init__(
        self,
        algorithm: DDPG,
        *,
        noise: GaussianNoise | None = None,
        noise_scale: float | Schedule = 1.0,
        noise_probability: float = 1.0,
        warmup_steps: int = 0,
        actor_lr: float | Schedule | None = None,
        critic_lr: float | Schedule | None = None,
        normaliser: Normaliser | None = None,
        seed: int | np.random.SeedSequence | None = None,
    ) -> None:
        rates = ((algorithm.actor_optimizer, actor_lr), (algorithm.critic_optimizer, critic_lr))
        super().__init__(
            algorithm,
            warmup_steps=warmup_steps,
            rates=[(optimizer, rate) for optimizer, rate in rates if rate is not None],
            normaliser=normaliser,
            seed=seed,
        )
        self.noise = GaussianNoise() if noise is None else noise
        self.noise_scale = as_schedule(noise_scale)
        self.noise_probability = noise_probability

    def end_episodes(self, ended: np.ndarray | None = None) -> None:
        self.noise.reset(ended)

    def _explore(self, obs: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        output = self._output(self.alg.predict, obs)
        head = self._head
        noise: Any = None
        if head.any_discrete:
            noise = -np.log(-np.log(self.rng.random(output.shape, np.float32).clip(1e-20)))
        if not head.all_discrete:
            drift = self.noise(self.rng, output.shape)
            noise = drift if noise is None else np.where(head.discrete, noise, drift)
        if self.noise_probability < 1:
            noisy = self.rng.random((len(output), len(head.sizes))) < self.noise_probability
            noise = noise * noisy[:, head.owner]
        schedule = self.noise_scale
        scale = schedule.value if type(schedule) is Constant else schedule(self.steps)
        _add_noise(output, np.asarray(noise), float(scale), head.discrete)
        return output


class MADDPGAgent(DDPGAgent):
    """Drives a MADDPG or MATD3: one Agent acts and learns for the whole team, on joint rows."""
