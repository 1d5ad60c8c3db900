"""Losses against values worked out by hand, on a model small enough to do so."""

import pickle

import numpy as np
import paddle
import pytest

from oarlock import InputError
from oarlock.algorithms import DDPG, MADDPG, TD3
from oarlock.envs import ActionShape, Team
from oarlock.models import DDPGModel, MADDPGModel, Model


class Linear(Model):
    """mu(s) = 0.5 s and Q(s, a) = 2 s + 3 a."""

    def __init__(self):
        super().__init__()
        for name, value in (("gain", 0.5), ("per_obs", 2.0), ("per_action", 3.0)):
            start = paddle.nn.initializer.Constant(value)
            setattr(self, name, self.create_parameter([1], default_initializer=start))

    def policy(self, obs):
        return self.gain * obs

    def value(self, obs, action):
        return self.per_obs * obs + self.per_action * action

    def get_actor_params(self):
        return [self.gain]

    def get_critic_params(self):
        return [self.per_obs, self.per_action]


class Twins(Linear):
    """The second critic is 5 - Q."""

    def Q1(self, obs, action):
        return super().value(obs, action)

    def value(self, obs, action):
        return self.Q1(obs, action), 5 - self.Q1(obs, action)


def column(*values):
    return paddle.to_tensor([[float(value)] for value in values])


# Q(s, a) = 3.5 and 1; Q'(s', mu'(s')) = 3.5 s' = 7 and 1.75; the second step is terminal.
BATCH = (column(1, 2), column(0.5, -1), column(1, 0.5), column(2, 0.5), column(0, 1))


def learn(batch=BATCH, extras=None, **options):
    return DDPG(Linear(), 0.5, 0.1, 0.0, 0.0, **options).learn(*batch, **(extras or {}))


def test_the_losses_of_the_paper():
    losses = learn()  # y = 1 + 0.5 * 7 and 0.5
    critic_loss, actor_loss = losses
    assert losses.td_error.numpy().ravel().tolist() == [-1, 0.5]
    assert critic_loss.item() == pytest.approx((1 + 0.25) / 2)
    assert actor_loss.item() == pytest.approx(-(3.5 + 7) / 2)


@pytest.mark.parametrize(
    ("options", "extras", "expected"),
    [
        ({"reward_scale": 3}, {}, (3**2 + 0.5**2) / 2),  # y = 6.5 and 1.5
        ({"reward_scale": 3, "huber": True}, {}, (2.5 + 0.125) / 2),
        ({}, {"weight": column(0.5, 1)}, (0.5 + 0.25) / 2),
        ({}, {"horizon": column(2, 1)}, (0.75**2 + 0.25) / 2),  # y = 1 + 0.25 * 7
        ({}, {"alive": column(0, 1)}, 0.25 / 2),
        ({}, {"next_mask": column(0, 1)}, (0.5**2 + 0.25) / 2),  # a' = 0, so y = 1 + 0.5 * 4
    ],
)
def test_each_option_changes_the_critic_loss_as_it_should(options, extras, expected):
    assert learn(extras=extras, **options).critic_loss.item() == pytest.approx(expected)


def test_weights_leave_the_td_error_and_the_actor_loss_alone():
    losses = learn(extras={"weight": column(0.1, 0.2)})
    assert losses.td_error.numpy().ravel().tolist() == [-1, 0.5]
    assert losses.actor_loss.item() == pytest.approx(-5.25)


def test_flat_rewards_do_not_broadcast():
    obs, action, reward, next_obs, terminal = BATCH
    flat = (obs, action, reward.flatten(), next_obs, terminal.flatten().astype("bool"))
    assert learn(flat).critic_loss.item() == pytest.approx(0.625)
    with pytest.raises(ValueError, match=r"reward must be shaped \[2, 1\], not \[3, 1\]"):
        learn((obs, action, column(1, 2, 3), next_obs, terminal))


def test_one_step_moves_each_weight_by_its_rate_and_the_target_by_tau(kernels):
    algorithm = DDPG(Linear(), 0.5, 0.1, actor_lr=0.01, critic_lr=0.02)
    batch = (column(1, 1), *BATCH[1:])  # errors -1 and -1.5: gradients -2.5 and 1
    algorithm.learn(*batch)
    assert [p.item() for p in algorithm.model.parameters()] == pytest.approx([0.51, 2.02, 2.98])
    targets = [p.item() for p in algorithm.target_model.parameters()]
    assert targets == pytest.approx([0.501, 2.002, 2.998])


def test_td3_takes_the_smaller_target_and_delays_the_actor():
    algorithm = TD3(Twins(), 0.5, 0.1, 0.0, 0.0, policy_noise=0)
    first, second = algorithm.learn(*BATCH), algorithm.learn(*BATCH)
    # y = 1 + 0.5 * min(7, -2) = 0, and 0.5; Q1 = 3.5 and 1; Q2 = 1.5 and 4.
    assert first.critic_loss.item() == pytest.approx((3.5**2 + 0.5**2 + 1.5**2 + 3.5**2) / 2)
    assert first.actor_loss is None
    assert second.actor_loss.item() == pytest.approx(-5.25)


def test_td3_clips_its_noise_and_then_the_action():
    algorithm = TD3(Twins(), 1.0, 0.1, 0.0, 0.0, policy_noise=1e6, noise_clip=0.25, seed=0)
    zeros, next_obs = column(*[0] * 64), column(*[-1.75] * 64)  # mu' = -0.875
    td_error = algorithm.learn(zeros, zeros, zeros, next_obs, zeros).td_error.numpy()
    assert set(((-td_error + 3.5) / 3).ravel().round(4).tolist()) == {-1, -0.625}


def test_the_logit_penalty_is_each_agents_mean_square(kernels):
    team = Team(("a", "b"), (1, 1), (ActionShape(1), ActionShape.discrete(2)))
    model = MADDPGModel(team, hidden=())
    for parameter in model.parameters():
        parameter.set_value(np.zeros(parameter.shape, "float32"))
    model.actor.bias_0.set_value(np.array([[3, 0], [1, -2]], "float32"))
    zeros = paddle.zeros([4, 2])
    algorithm = MADDPG(model, critic_lr=0, logit_penalty=0.1)
    losses = algorithm.learn(zeros, paddle.zeros([4, 3]), zeros, zeros, zeros)
    assert losses.actor_loss.item() == pytest.approx(0.1 * (9 + (1 + 4) / 2))


def test_losses_survive_pickling():
    losses = type(learn())({"a": 1.0, "b": None, "td_error": np.ones(2)}, ("a", "b"))
    copied = pickle.loads(pickle.dumps(losses))
    assert (*copied, copied.td_error.tolist()) == (1.0, None, [1, 1])


PAIR = Team(("a", "b"), (2, 2), (ActionShape(1),) * 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: DDPG(MADDPGModel(PAIR)), "has central critics: use MADDPG"),
        (lambda: TD3(DDPGModel(PAIR)), "twin=True"),
        (lambda: DDPG(DDPGModel(PAIR, twin=True)), "twin=False"),
        (lambda: TD3(Linear()), r"Q1\(\), which Linear lacks"),
        (lambda: DDPG(Linear(), gamma=1.5), "gamma must lie in"),
        (lambda: DDPG(Linear(), logit_penalty=0.1), "gives no logits"),
        (lambda: MADDPGModel(PAIR, local_critics=["c"]), "no agent is 'c'"),
        (lambda: MADDPGModel(PAIR, share_actor=True), "no two of a, b are alike"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()
