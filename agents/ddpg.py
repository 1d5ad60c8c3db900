"""The agent of DDPG and its relatives."""

from typing import Any

from oarlock.agents.exploration import ActionNoise
from oarlock.agents.noise import GaussianNoise
from oarlock.agents.off_policy import OffPolicyAgent
from oarlock.algorithms import DDPG
from oarlock.schedules import Schedule
from oarlock.state import Names


class DDPGAgent(OffPolicyAgent):
    """An ``OffPolicyAgent`` that explores by ``ActionNoise``, which takes the first three options.

    ``actor_lr`` and ``critic_lr``, if given, overrule the algorithm's. The other options are
    ``OffPolicyAgent``'s.
    """

    exploration: ActionNoise
    saved_fields: Names = ("noise",)

    def __init__(
        self,
        algorithm: DDPG,
        *,
        noise: GaussianNoise | None = None,
        noise_scale: float | Schedule = 1.0,
        noise_probability: float = 1.0,
        actor_lr: float | Schedule | None = None,
        critic_lr: float | Schedule | None = None,
        **options: Any,
    ) -> None:
        rates = ((algorithm.actor_optimizer, actor_lr), (algorithm.critic_optimizer, critic_lr))
        super().__init__(
            algorithm,
            exploration=ActionNoise(noise, noise_scale, noise_probability),
            rates=[(optimizer, rate) for optimizer, rate in rates if rate is not None],
            **options,
        )

    @property
    def noise(self) -> GaussianNoise:
        return self.exploration.noise

    @noise.setter
    def noise(self, noise: GaussianNoise) -> None:
        self.exploration.noise = noise


class MADDPGAgent(DDPGAgent):
    """Drives a MADDPG or MATD3: one Agent acts and learns for the whole team, on joint rows."""
