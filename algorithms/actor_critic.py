"""What DDPG, SAC and their relatives hold: a target model, and two optimisers."""

import copy
from typing import ClassVar

import numpy as np
import paddle
from paddle import Tensor

from oarlock.algorithms.base import Algorithm
from oarlock.algorithms.batch import Batch, Losses
from oarlock.compiler.marks import compiled_like_update
from oarlock.envs import ActionShape
from oarlock.errors import InputError
from oarlock.models import ActionHead, ActorCritic, MADDPGModel, adapted
from oarlock.models.protocols import require_methods
from oarlock.optim import Adam, TargetUpdate
from oarlock.state import Names


class ActorCriticAlgorithm(Algorithm):
    """It has no loss of its own. ``seed`` is for the noise that an update draws."""

    saved_fields: Names = ("target_model", "actor_optimizer", "critic_optimizer", "rng")
    setting_fields: Names = ("gamma", "tau", "huber", "reward_scale")
    not_saved: Names = ("_update_target", "critic_parameters")

    model_methods: ClassVar[tuple[str, ...]] = (
        *("policy", "value", "get_actor_params", "get_critic_params"),
    )
    central_critics: ClassVar[bool] = False
    twin_critics: ClassVar[bool] = False

    def __init__(
        self,
        model: paddle.nn.Layer,
        gamma: float,
        tau: float,
        actor_lr: float,
        critic_lr: float,
        *,
        huber: bool = False,
        reward_scale: float = 1.0,
        max_grad_norm: float | None = None,
        seed: int | np.random.SeedSequence | None = None,
    ) -> None:
        self._check_model(model)
        if not (0 <= gamma <= 1 and 0 < tau <= 1):
            raise InputError(f"gamma must lie in [0, 1] and tau in (0, 1], not {gamma} and {tau}.")
        super().__init__(model)
        self.gamma, self.tau, self.huber, self.reward_scale = gamma, tau, huber, reward_scale
        self.rng = np.random.default_rng(seed)
        self.target_model = copy.deepcopy(model)
        self.target_model.eval()
        self._update_target = TargetUpdate(model, self.target_model)

        networks: ActorCritic = adapted(model)
        actors, critics = networks.get_actor_params(), networks.get_critic_params()
        self.actor_optimizer, self.critic_optimizer = (
            Adam(parameters, rate, max_grad_norm=max_grad_norm, stacked=networks.stacked)
            for parameters, rate in ((actors, actor_lr), (critics, critic_lr))
        )
        in_actor = {id(parameter) for parameter in self.actor_optimizer.parameters}
        #: Those that no actor shares. They are frozen while the actors learn.
        self.critic_parameters = [
            each for each in self.critic_optimizer.parameters if id(each) not in in_actor
        ]

    @compiled_like_update
    def learn(
        self,
        obs: Tensor,
        action: Tensor,
        reward: Tensor,
        next_obs: Tensor,
        terminal: Tensor,
        **optional: Tensor | None,
    ) -> Losses:
        """``update``, as PARL calls it. ``actor_loss`` is None if the actor was left alone."""
        batch = Batch.of(obs, action, reward, next_obs, terminal, **optional)
        return Losses(self.update(batch), ("critic_loss", "actor_loss"))

    def sync_target(self, decay: float | None = None) -> None:
        """``target = decay * target + (1 - decay) * model``; by default ``decay = 1 - tau``."""
        self._update_target(self.tau if decay is None else 1 - decay)

    def head_for(self, action: Tensor) -> ActionHead:
        """The model's ``ActionHead``. One written for PARL has only continuous actions."""
        return adapted(self.model).head_for(ActionShape(action.shape[1]))

    @classmethod
    def _check_model(cls, model: paddle.nn.Layer) -> None:
        name, model_name = cls.__name__, type(model).__name__
        require_methods(model, cls.model_methods, name)
        if adapted(model).has_central_critics and not cls.central_critics:
            raise InputError(f"{model_name} has central critics: use MA{name}, or a DDPGModel.")
        if isinstance(model, MADDPGModel) and model.twin != cls.twin_critics:
            raise InputError(f"{name} needs a {model_name} built with twin={cls.twin_critics}.")
