"""Exploring by noise, for DDPG and its relatives."""

from typing import Any

import numpy as np

from oarlock.agents.noise import GaussianNoise
from oarlock.agents.normaliser import Normaliser
from oarlock.agents.off_policy import OffPolicyAgent
from oarlock.algorithms import DDPG
from oarlock.schedules import Schedule, as_schedule

# Arrays, since NumPy takes longer to convert a Python number than to clip a row.
_LOW, _HIGH = np.array(-1, np.float32), np.array(1, np.float32)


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
        scale = self.noise_scale(self.steps)
        output += noise if scale == 1 else noise * scale
        bounded = np.minimum(np.maximum(output, _LOW), _HIGH)
        return np.where(head.discrete, output, bounded) if head.any_discrete else bounded


class MADDPGAgent(DDPGAgent):
    """Drives a MADDPG or MATD3: one Agent acts and learns for the whole team, on joint rows."""
