"""Envs, models and calls that are not quite by the book."""

import random
from pathlib import Path

import numpy as np
import pytest
from plain_models import PlainModel
from probe_envs import Constant, Shifts
from safetensors.numpy import load_file

import oarlock
from oarlock.agents import MADDPGAgent, Normaliser
from oarlock.algorithms import MADDPG
from oarlock.envs import ActionShape, Team
from oarlock.models import DDPGModel, MADDPGModel
from oarlock.replay import PrioritisedReplayBuffer

HERE = Path(__file__)
BASE = {"algorithm": "iddpg", "env.id": f"{HERE}:Constant", "total_steps": 60, "warmup_steps": 40}


class GlobalDice(Constant):
    def step(self, action):
        return np.random.rand(1), random.random(), *super().step(action)[2:]  # noqa: NPY002


class OneSpace(Shifts):
    action_space = Constant.action_space


class TuplePolicy(PlainModel):
    def policy(self, obs):
        return super().policy(obs), None


class FixedSizes(PlainModel):
    def __init__(self, width=7, activation=None):
        assert (width, activation) == (7, None)
        super().__init__(1, 1, width)


def test_an_env_on_the_global_generators_follows_the_seed_however_often_it_is_scored(tmp_path):
    weights = []
    for every in (0, 10):
        random.seed(every)
        keys = {"env.id": f"{HERE}:GlobalDice", "eval.every": every}
        run = oarlock.train(BASE, keys, out=tmp_path / str(every), progress=False)
        weights.append(load_file(run.path / "policy.safetensors")["critic.weight_0"])
        assert random.random() == random.Random(every).random()
    np.testing.assert_array_equal(*weights)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"env.id": f"{HERE}:OneSpace"}, r"must have a method action_space\(agent\)"),
        ({"model": f"{HERE}:TuplePolicy"}, "must each give a tensor"),
        ({"replay.capacity": 1e14, "total_steps": 1e14}, "GiB.*Lower replay.capacity"),
        ({"hidden": [10**7] * 2}, "GiB.*Lower hidden"),
    ],
)
def test_a_common_mistake_is_named(tmp_path, keys, message):
    with pytest.raises(oarlock.InputError, match=message):
        oarlock.train(BASE, keys, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_a_stored_config_finds_its_code_and_a_model_keeps_its_defaults(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "beside.py").write_text("from probe_envs import Constant")
    keys = f"algorithm: ddpg\nenv.id: beside.py:Constant\ntotal_steps: 5\nmodel: {HERE}:FixedSizes"
    (project / "mine.yaml").write_text(keys)
    first = oarlock.train(project / "mine.yaml", out=tmp_path / "first", progress=False)
    assert oarlock.train(first.path / "config.yaml", out=tmp_path / "again").score == 4


def team_agent():
    team = Team(["a", "b"], [1, 2], [ActionShape(1), ActionShape(1)])
    return MADDPGAgent(MADDPG(MADDPGModel(team, seed=0)), normaliser=Normaliser(3))


def test_options_that_are_none_mean_nothing_and_flat_masks_are_refused():
    batch = [np.random.default_rng(0).random((4, width)) for width in (3, 2, 2, 3, 2)]
    assert team_agent().learn(*batch, mask=None, alive=None) == team_agent().learn(*batch)
    with pytest.raises(ValueError, match=r"mask must be shaped \[4, 2\]"):
        team_agent().learn(*batch, mask=np.ones(4))


def test_an_absent_agent_is_zeros_to_the_critics_even_when_normalised(monkeypatch):
    agent, seen = team_agent(), []
    learn = agent.alg.learn
    monkeypatch.setattr(agent.alg, "learn", lambda *a, **k: seen.extend(a) or learn(*a, **k))
    obs = np.array([[1, 100, 100], [3, 102, 102], [2, 0, 0]])
    mask, zeros = np.array([[1, 1], [1, 1], [1, 0]], bool), np.zeros((3, 2))
    agent.learn(obs, zeros, zeros, obs, zeros, alive=mask, mask=mask, next_mask=mask)
    for tensor in (seen[0], seen[3]):
        np.testing.assert_allclose(tensor.numpy()[:, 1:], [[-1, -1], [1, 1], [0, 0]], atol=1e-5)


def test_a_team_is_the_same_from_lists_and_is_asked_for_by_name():
    assert Team(["a"], [3], [ActionShape(2, [2])]) == Team(("a",), (3,), (ActionShape.discrete(2),))
    with pytest.raises(oarlock.InputError, match="first argument is a Team, not 3"):
        DDPGModel(3, 1)


def test_a_replay_that_has_wrapped_is_refused_by_one_of_another_capacity():
    wrapped = PrioritisedReplayBuffer(10)
    wrapped.add(*np.zeros((5, 11, 1)))
    with pytest.raises(ValueError, match="replay of 10, not 1000"):
        PrioritisedReplayBuffer(1000).load_state_dict(wrapped.state_dict())
