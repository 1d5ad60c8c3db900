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
from oarlock.algorithms import PPO, VDN
from oarlock.config import OffPolicyConfig
from oarlock.models import DQNModel, MAPPOModel
from oarlock.recipes import MAPPOConfig, PPOConfig

PAGE = (TESTS.parent / "docs" / "extending.md").read_text("utf-8")
SHORT = {"total_steps": 60, "eval": {"every": 0, "episodes": 1, "sample": False}}
REPLAY = SHORT | {"warmup_steps": 30, "batch_size": 4, "env.common_reward": "sum"}
SPREAD = {"env.id": "simple_spread", "env.kwargs.N": 2}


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
