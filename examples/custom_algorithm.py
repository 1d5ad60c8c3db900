"""Soft actor-critic (Haarnoja et al. 2018) in one file: plain Paddle, on Oarlock's public API.

python custom_algorithm.py                     trains on Pendulum
algorithm: "custom_algorithm.py:SACConfig"     in any config, for any command
"""

import copy
import math
import sys
from itertools import pairwise

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn.functional import softplus
from pydantic import Field

import oarlock
from oarlock.algorithms import Algorithm
from oarlock.config import Count, Number, OffPolicyConfig
from oarlock.envs import Team
from oarlock.models import Model
from oarlock.optim import Adam, TargetUpdate, frozen


def network(*widths: int) -> nn.Layer:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class SACModel(Model):
    learning_only = ("critics",)  # a cluster's workers need only the actor

    def __init__(self, obs_size: int, action_size: int, hidden: list[int]) -> None:
        super().__init__()
        self.actor = network(obs_size, *hidden, 2 * action_size)
        self.critics = nn.LayerList(network(obs_size + action_size, *hidden, 1) for _ in "12")

    def policy(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self.actor(obs).split(2, axis=1)
        return mean, log_std.clip(-20, 2)

    def value(self, obs: Tensor, action: Tensor) -> list[Tensor]:
        both = paddle.concat([obs, action], axis=1)
        return [critic(both) for critic in self.critics]  # each [B, 1]


class SAC(Algorithm):
    not_saved = ("update_target",)  # every other attribute goes into checkpoints

    def __init__(self, model: SACModel, gamma: float, tau: float, rate: float) -> None:
        super().__init__(model)
        self.gamma, self.tau = gamma, tau
        self.target = copy.deepcopy(model)
        self.update_target = TargetUpdate(model.critics, self.target.critics)
        self.log_alpha = paddle.to_tensor([math.log(0.2)], stop_gradient=False)
        self.critic_optimizer = Adam(model.critics.parameters(), rate)
        self.actor_optimizer = Adam([*model.actor.parameters(), self.log_alpha], rate)

    @oarlock.compile
    def predict(self, obs: Tensor) -> Tensor:
        return self.model.policy(obs)[0].tanh()

    @oarlock.compile
    def sample(self, obs: Tensor) -> Tensor:
        return self.draw(obs)[0]

    def draw(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """A squashed Gaussian action, and its log-density [B, 1] (the paper's appendix C)."""
        mean, log_std = self.model.policy(obs)
        noise = paddle.randn(mean.shape)  # the run seeds Paddle's generator
        u = mean + log_std.exp() * noise
        log_slope = 2 * (math.log(2) - u - softplus(-2 * u))  # log(1 - tanh(u)^2)
        log_density = -0.5 * (noise * noise + math.log(2 * math.pi)) - log_std - log_slope
        return u.tanh(), log_density.sum(axis=1, keepdim=True)

    @oarlock.compile
    def learn(
        self, obs: Tensor, action: Tensor, reward: Tensor, next_obs: Tensor, terminal: Tensor
    ) -> dict[str, Tensor]:
        alpha = self.log_alpha.detach().exp()
        with paddle.no_grad():
            next_action, next_log_pi = self.draw(next_obs)
            next_q = paddle.minimum(*self.target.value(next_obs, next_action))
            target = reward + self.gamma * (1 - terminal) * (next_q - alpha * next_log_pi)
        critic_loss = paddle.add_n([(q - target).square() for q in self.model.value(obs, action)])
        self.critic_optimizer.minimise(critic_loss.mean())

        with frozen(self.model.critics.parameters()):
            new_action, log_pi = self.draw(obs)
            actor_loss = alpha * log_pi - paddle.minimum(*self.model.value(obs, new_action))
            # The temperature holds the entropy at minus the number of actions.
            alpha_loss = -self.log_alpha * (log_pi.detach() - action.shape[1])
            self.actor_optimizer.minimise((actor_loss + alpha_loss).mean())
        self.update_target(self.tau)
        return {"critic_loss": critic_loss.mean(), "actor_loss": actor_loss.mean(), "alpha": alpha}


class SACConfig(OffPolicyConfig):
    hidden: list[Count] = Field([64, 64])
    gamma: Number = Field(0.98, ge=0, le=1)
    learning_rate: Number = Field(2e-3, gt=0)

    def build_model(self, team: Team, seed: np.random.SeedSequence) -> Model:
        if len(team) > 1 or team.actions[0].choices:
            raise oarlock.InputError("This SAC trains one agent with continuous actions.")
        return SACModel(team.obs_size, team.action_size, self.hidden)

    def build_algorithm(self, model: SACModel, team: Team, seed: np.random.SeedSequence) -> SAC:
        return SAC(model, self.gamma, self.tau, self.learning_rate)


if __name__ == "__main__":
    keys = {"algorithm": f"{__file__}:SACConfig", "env.id": "Pendulum-v1", "total_steps": 12_000}
    run = oarlock.train(keys, dict(word.split("=", 1) for word in sys.argv[1:]))
    print(f"{run.path} scored {run.score:.1f}")
