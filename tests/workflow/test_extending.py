"""What the manual's page on extending promises, beyond that its examples run."""

import json
import re
from pathlib import Path

import numpy as np
import paddle
import pytest
from commands import succeed
from compiler_tools import only_compiled
from resuming import TESTS, train

import oarlock
from oarlock.agents import EpsilonGreedy, ExploringAgent, OffPolicyAgent, PPOAgent
from oarlock.algorithms import PPO, VDN
from oarlock.config import OffPolicyConfig
from oarlock.envs import ActionShape, Observation, Team
from oarlock.models import DQNModel, MAPPOModel
from oarlock.policies.export_actor import communicates
from oarlock.recipes import MAPPOConfig, PPOConfig
from oarlock.state import Stateful

PAGE = (TESTS.parent / "docs" / "extending.md").read_text("utf-8")
SHORT = {"total_steps": 60, "eval": {"every": 0, "episodes": 1, "sample": False}}
REPLAY = SHORT | {"warmup_steps": 30, "batch_size": 4, "env.common_reward": "sum"}
SPREAD = {"env.id": "simple_spread", "env.kwargs.N": 2}
LONE = Team(("a",), (2,), (ActionShape.discrete(2),))


class Twice(VDN):
    def mix(self, model, values, obs):
        return 2 * values.sum(axis=1, keepdim=True)


class MixerConfig(OffPolicyConfig):
    def build_model(self, team, seed):
        return DQNModel(team, [4], seed=seed)

    def build_algorithm(self, model, team, seed):
        return Twice(model)


def test_a_mixer_needs_only_another_mix(tmp_path):
    run = train(tmp_path, SPREAD | REPLAY | {"algorithm": f"{__name__}:MixerConfig"})
    assert run.metrics[-1]["updates"] == 30


class SamePPO(PPO): ...


class SameModel(MAPPOModel): ...


class SameConfig(PPOConfig):
    def build_model(self, team, seed):
        return SameModel(team, [4], central=False, seed=seed)

    def build_algorithm(self, model, team, seed):
        return SamePPO(model)


def test_an_empty_subclass_is_compiled_as_its_base_is(tmp_path):
    with only_compiled():
        keys = {"algorithm": f"{__name__}:SameConfig", "env.id": "CartPole-v1", "epochs": 1}
        assert train(tmp_path, SHORT | keys).metrics[-1]["updates"] == 4


class OwnPassesConfig(PPOConfig):
    def build_agent(self, team, seed, search=()):
        return PPOAgent(PPO(MAPPOModel(team, [4], central=False)), epochs=1, minibatches=2)


def test_an_agent_that_makes_its_own_passes_gets_each_rollout_once(tmp_path):
    keys = {"algorithm": f"{__name__}:OwnPassesConfig", "env.id": "CartPole-v1", "compile": False}
    assert train(tmp_path, SHORT | keys).metrics[-1]["updates"] == 2


def test_an_overridden_sample_acts_although_notes_are_replayed():
    class Steady(OffPolicyAgent):
        replayed_notes = ("note",)

        def sample(self, obs, mask=None):
            return obs + 1

    agent = Steady(VDN(DQNModel(LONE, [4])))
    assert agent.act(Observation(np.ones((1, 2))), None, explore=True)[0].tolist() == [[2, 2]]


def test_an_exploration_that_cannot_be_saved_is_refused_by_name():
    agent = ExploringAgent(VDN(DQNModel(LONE, [4])), exploration := EpsilonGreedy(0.1))
    exploration.file = open
    with pytest.raises(TypeError, match="file"):
        agent.state_dict()


def test_a_subclass_may_save_what_its_base_does_not():
    class Base(Stateful):
        not_saved, count = ("count",), 1

    class Counting(Base):
        saved_fields = ("count",)

    assert (Base().state_dict(), Counting().state_dict()) == ({}, {"count": 1})


@pytest.mark.parametrize("gate", [lambda near, x: near.astype("float32") * x, "where"])
def test_agents_that_hear_each_other_only_when_near_communicate(gate):
    class Near(DQNModel):
        def forward(self, obs):
            others = obs.roll(4, axis=1)
            near = ((obs - others).square().sum(1, keepdim=True) < 0.01).expand(obs.shape)
            heard = paddle.where(near, others, 0 * obs) if gate == "where" else gate(near, others)
            return super().forward(obs + 1000 * heard)

    team = Team(("a", "b"), (4, 4), LONE.actions * 2)
    agents = [OffPolicyAgent(VDN(kind(team, [8], seed=0))) for kind in (Near, DQNModel)]
    assert [communicates(agent, team) for agent in agents] == [True, False]


class Gossip(MAPPOModel):
    """Each actor sees its own observation plus the other agent's."""

    def policy(self, obs):
        return 100 * super().policy(obs + obs.roll(self.team.obs_sizes[0], axis=1))


class GossipConfig(MAPPOConfig):
    def build_model(self, team, seed):
        return Gossip(team, [4], seed=seed)


@pytest.mark.parametrize(
    "keys",
    [
        REPLAY | {"algorithm": "vdn", "model": "commnet.py:CommNet"},
        SHORT | {"algorithm": f"{__name__}:GossipConfig", "epochs": 1},
    ],
)
def test_a_team_that_communicates_exports_as_one_model(keys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("commnet.py").write_text(re.search(r"# commnet\.py\n(.*?)```", PAGE, re.DOTALL)[1])
    run = train("run", SPREAD | keys)
    succeed("export", run, "--out", "out")
    assert {path.stem for path in Path("out").iterdir()} == {"team"}
    columns = json.loads(Path("out/team.about").read_text())["inputs"]["observation"]["columns"]
    assert [(each["keys"], each["stop"]) for each in columns] == [
        (["agent_0"], 12),
        (["agent_1"], 24),
    ]
    rows, policy = np.random.default_rng(0).standard_normal((20, 24), "f4"), oarlock.load(run)
    expected = [[*policy.predict({"agent_0": x[:12], "agent_1": x[12:]}).values()] for x in rows]
    assert paddle.jit.load("out/team")(paddle.to_tensor(rows)).tolist() == expected
