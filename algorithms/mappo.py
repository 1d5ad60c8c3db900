"""MAPPO: Yu et al. 2022, "The surprising effectiveness of PPO in cooperative multi-agent games".

IPPO: de Witt et al. 2020, "Is independent learning all you need in the StarCraft multi-agent
challenge?"
"""

from typing import Any

import paddle
from paddle import Tensor

import oarlock
from oarlock.algorithms import PPO


class IPPO(PPO):
    """PPO for each agent of a team, on a ``MAPPOModel`` whose critics see only their own agent.

    A value's step from what it was when the agent acted pays only up to ``value_clip``.
    """

    _declared_state = ""
    central_critics = False

    def __init__(
        self,
        model: paddle.nn.Layer,
        vf_loss_coeff: float = 0.5,
        clip_range: float = 0.2,
        value_clip: float | None = 0.2,
        **options: Any,
    ) -> None:
        if getattr(model, "has_central_critics", False) and not self.central_critics:
            raise oarlock.InputError("This model has central critics: use MAPPO, or central=False.")
        super().__init__(model, vf_loss_coeff, clip_range, **options)
        self.value_clip = value_clip

    def value_loss(self, values: Tensor, targets: Tensor, old_values: Tensor | None) -> Tensor:
        losses = super().value_loss(values, targets, old_values)
        if self.value_clip is None or old_values is None:
            return losses
        near = old_values + (values - old_values).clip(-self.value_clip, self.value_clip)
        return paddle.maximum(losses, super().value_loss(near, targets, old_values))


class MAPPO(IPPO):
    """IPPO with critics that may see every agent, or the env's state."""

    central_critics = True
