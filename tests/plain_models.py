"""Models as a PARL user writes them, with paddle.nn alone, and helpers to compare ours to them."""

import numpy as np
import paddle
from paddle import nn

from oarlock.models import Model


def dense(*widths):
    layers = []
    for fan_in, fan_out in zip(widths, widths[1:], strict=False):  # noqa: RUF007
        layers += [nn.Linear(fan_in, fan_out), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


class PlainModel(Model):
    def __init__(self, obs_dim, action_dim, width=32):
        super().__init__()
        self.actor = dense(obs_dim, width, width, action_dim)
        self.critic = dense(obs_dim + action_dim, width, width, 1)

    def policy(self, obs):
        return paddle.tanh(self.actor(obs))

    def value(self, obs, action):
        return self.critic(paddle.concat([obs, action], 1))

    def get_actor_params(self):
        return self.actor.parameters()

    def get_critic_params(self):
        return self.critic.parameters()


class TwinModel(PlainModel):
    def __init__(self, obs_dim, action_dim, width=32):
        super().__init__(obs_dim, action_dim, width)
        self.twin = dense(obs_dim + action_dim, width, width, 1)

    def Q1(self, obs, action):
        return super().value(obs, action)

    def value(self, obs, action):
        return self.Q1(obs, action), self.twin(paddle.concat([obs, action], 1))

    def get_critic_params(self):
        return self.critic.parameters() + self.twin.parameters()


class NormalisedModel(PlainModel):
    """BatchNorm, dropout, a buffer of its own, and a value shaped [batch]."""

    def __init__(self, obs_dim, action_dim):
        super().__init__(obs_dim, action_dim)
        self.actor = nn.Sequential(
            nn.BatchNorm1D(obs_dim), nn.Linear(obs_dim, 32), nn.ReLU(), nn.Dropout(0.1)
        )
        self.actor.add_sublayer("out", nn.Linear(32, action_dim))
        self.register_buffer("calls", paddle.zeros([1], "int64"))
        self.register_buffer("offset", paddle.zeros([1]))

    def value(self, obs, action):
        return super().value(obs, action).squeeze(1)


def unstack(stack, member):
    """One member of a StackedMLP as a network of paddle.nn layers, with the same weights."""
    weight_set, inputs, outputs, _ = stack.layout.members[member].tolist()
    network = dense(inputs, *stack.layout.widths[1:-1].tolist(), outputs)
    for plain, stacked in zip(network.parameters(), stack.parameters(), strict=True):
        plain.set_value(stacked.numpy()[weight_set][tuple(slice(n) for n in plain.shape)].copy())
    return network


def assert_same_weights(first, second, atol=2e-5):
    for one, other in zip(first.parameters(), second.parameters(), strict=True):
        np.testing.assert_allclose(one.numpy(), other.numpy(), atol=atol, rtol=0)


def random_batch(rng, team, rows=32):
    """(obs, action, reward, next_obs, terminal) as tensors."""
    arrays = (
        rng.normal(size=(rows, team.obs_size)),
        rng.uniform(-1, 1, (rows, team.action_size)),
        rng.normal(size=(rows, len(team))),
        rng.normal(size=(rows, team.obs_size)),
        rng.random((rows, len(team))) < 0.2,
    )
    return [paddle.to_tensor(array.astype("float32")) for array in arrays]


class PolicyValueModel(Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(obs_dim, 32), nn.Tanh())
        self.logits, self.state_value = nn.Linear(32, act_dim), nn.Linear(32, 1)

    def policy(self, obs):
        return self.logits(self.trunk(obs))

    def value(self, obs):
        return self.state_value(self.trunk(obs)).squeeze(1)

    def policy_and_value(self, obs):
        features = self.trunk(obs)
        return self.logits(features), self.state_value(features).squeeze(1)


class FramesModel(PolicyValueModel):
    """For four frames of 84x84, and no other size."""

    def __init__(self, act_dim):
        super().__init__(1, act_dim)
        layers = (nn.Conv2D(4, 2, 12, stride=12), nn.Flatten(), nn.Linear(2 * 7 * 7, 32), nn.Tanh())
        self.trunk = nn.Sequential(*layers)
