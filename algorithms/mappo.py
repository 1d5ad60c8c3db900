"""MAPPO: Yu et al. 2022, "The surprising effectiveness of PPO in cooperative multi-agent games".

IPPO: de Witt et al. 2020, "Is independent learning all you need in the StarCraft multi-agent
challenge?"
"""

from typing import Any

import paddle
from paddle import Tensor

from oarlock.algorithms.ppo import PPO
from oarlock.errors import InputError
from oarlock.models import adapted
from oarlock.state import Names


class IPPO(PPO):
    """PPO for each agent of a team, on a ``MAPPOModel`` whose critics see only their own agent.

    With PPO's value clipping: the loss is the larger of V's and that of V clipped to within
    ``value_clip`` of its old value.
    """

    setting_fields: Names = ("value_clip",)
    central_critics = False

    def __init__(
        self,
        model: paddle.nn.Layer,
        vf_loss_coeff: float = 0.5,
        clip_range: float = 0.2,
        value_clip: float | None = 0.2,
        **options: Any,
    ) -> None:
        if adapted(model).has_central_critics and not self.central_critics:
            raise InputError("This model has central critics: use MAPPO, or central=False.")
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
