"""Stacked agents against a plain loop over agents, written from the MADDPG paper."""

import copy

import numpy as np
import paddle
import pytest
from plain_models import assert_same_weights, random_batch, unstack

from oarlock.algorithms import DDPG, MADDPG, MATD3
from oarlock.envs import ActionShape, Team
from oarlock.models import DDPGModel, MADDPGModel

UNEQUAL = Team(("a", "b", "c"), (3, 7, 4), (ActionShape(2), ActionShape(1), ActionShape(3)))
ALIKE = Team(("a_0", "a_1", "b"), (3, 3, 4), (ActionShape(2), ActionShape(2), ActionShape(1)))
GAMMA, TAU, RATE, MAX_NORM = 0.9, 0.1, 0.003, 0.2


class Loop:
    """One actor, critic, target and stock optimiser for each agent."""

    def __init__(self, model, central):
        self.team, self.central, agents = model.team, central, range(len(model.team))
        sets = model.actor.layout.members[:, 0].tolist()
        self.distinct = {index: unstack(model.actor, sets.index(index)) for index in sets}
        self.actors = [self.distinct[index] for index in sets]
        stacks = [model.critic] + ([] if model.twin_critic is None else [model.twin_critic])
        self.critics = [paddle.nn.LayerList([unstack(s, i) for s in stacks]) for i in agents]
        self.target_actors = [copy.deepcopy(actor) for actor in self.actors]
        self.target_critics = [copy.deepcopy(critic) for critic in self.critics]
        self.critic_adams = [self.adam(critic) for critic in self.critics]
        self.actor_adams = [self.adam(actor) for actor in self.distinct.values()]

    def adam(self, network):
        clip = paddle.nn.ClipGradByGlobalNorm(MAX_NORM)
        return paddle.optimizer.Adam(RATE, parameters=network.parameters(), grad_clip=clip)

    def q(self, critics, i, obs, actions):
        seen = [*obs, *actions] if self.central[i] else [obs[i], actions[i]]
        return [critic(paddle.concat(seen, 1))[:, 0] for critic in critics[i]]

    def learn(self, obs, action, reward, next_obs, terminal):
        obs, next_obs = ([x[:, cut] for cut in self.team.obs_slices] for x in (obs, next_obs))
        actions = [action[:, cut] for cut in self.team.action_slices]
        next_actions = [mu(o).tanh() for mu, o in zip(self.target_actors, next_obs, strict=True)]
        critic_loss = actor_loss = 0
        for i, adam in enumerate(self.critic_adams):
            next_q = paddle.stack(self.q(self.target_critics, i, next_obs, next_actions)).min(0)
            y = (reward[:, i] + GAMMA * (1 - terminal[:, i]) * next_q).detach()
            loss = sum((q - y).square().mean() for q in self.q(self.critics, i, obs, actions))
            adam.clear_grad()
            loss.backward()
            adam.step()
            critic_loss += loss.item()
        for i, actor in enumerate(self.actors):
            own = [*actions[:i], actor(obs[i]).tanh(), *actions[i + 1 :]]
            loss = -self.q(self.critics, i, obs, own)[0].mean()
            loss.backward()
            actor_loss += loss.item()
        for adam in self.actor_adams:
            adam.step()
            adam.clear_grad()
        pairs = zip(
            self.actors + self.critics, self.target_actors + self.target_critics, strict=True
        )
        for network, target in pairs:
            for new, old in zip(network.parameters(), target.parameters(), strict=True):
                old.set_value((1 - TAU) * old + TAU * new)
        return critic_loss, actor_loss


CASES = {
    "maddpg": (MADDPG, MADDPGModel, UNEQUAL, {}, [True] * 3),
    "independent": (DDPG, DDPGModel, UNEQUAL, {}, [False] * 3),
    "mixed": (MADDPG, MADDPGModel, UNEQUAL, {"local_critics": ["b"]}, [True, False, True]),
    "shared actor": (MADDPG, MADDPGModel, ALIKE, {"share_actor": True}, [True] * 3),
    "matd3": (MATD3, MADDPGModel, UNEQUAL, {"twin": True}, [True] * 3),
}


@pytest.mark.parametrize("case", CASES)
def test_stacked_agents_learn_as_a_loop_over_agents_does(kernels, case):
    kind, model_kind, team, options, central = CASES[case]
    model = model_kind(team, (16, 12), (20, 8), seed=0, **options)
    td3 = {"policy_noise": 0, "policy_freq": 1} if kind is MATD3 else {}
    algorithm = kind(model, GAMMA, TAU, RATE, RATE, max_grad_norm=MAX_NORM, **td3)
    loop, rng = Loop(model, central), np.random.default_rng(0)
    for _ in range(6):
        batch = random_batch(rng, team)
        losses = [loss.item() for loss in algorithm.learn(*batch)]
        assert losses == pytest.approx(loop.learn(*batch), abs=2e-5)
    for i in range(len(team)):
        assert_same_weights(unstack(model.actor, i), loop.actors[i])
        assert_same_weights(unstack(model.critic, i), loop.critics[i][0])
        assert_same_weights(unstack(algorithm.target_model.actor, i), loop.target_actors[i])
        assert_same_weights(unstack(algorithm.target_model.critic, i), loop.target_critics[i][0])


def test_only_like_agents_share_an_actor():
    rivals = Team(("cat_0", "cat_1", "mouse_0"), (3, 3, 3), (ActionShape(2),) * 3)
    model = MADDPGModel(rivals, share_actor=True, seed=0)
    first, second, mouse = model.policy(paddle.ones([1, 9])).numpy().reshape(3, 2)
    assert first.tolist() == second.tolist() != mouse.tolist()


def test_an_absent_agent_has_no_loss_and_stays_as_it_was(kernels):
    model = MADDPGModel(UNEQUAL, (8,), seed=0)
    before, batch = copy.deepcopy(model), random_batch(np.random.default_rng(0), UNEQUAL)
    alive = paddle.to_tensor([[1.0, 0.0, 1.0]] * 32)
    mask = paddle.to_tensor([[1.0, 1.0, 0.0, 1.0, 1.0, 1.0]] * 32)
    losses = MADDPG(model, logit_penalty=0.1).learn(*batch, alive=alive, mask=mask, next_mask=mask)
    errors = losses.td_error.numpy()[:, [0, 2]]
    assert losses.critic_loss.item() == pytest.approx((errors**2).mean(0).sum(), rel=1e-5)
    for stack, old in ((model.actor, before.actor), (model.critic, before.critic)):
        moved = (stack.weight_0 != old.weight_0).numpy().any(axis=(1, 2))
        assert moved.tolist() == [True, False, True]
