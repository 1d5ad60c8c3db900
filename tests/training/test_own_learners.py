"""What the trainer owes a user's learner: its count of updates, schedules and ``not_saved``."""

import json

import numpy as np
import pytest
from gymnasium import spaces
from resuming import cut, outcome, train

import oarlock
from oarlock.agents import Learner, ReplayLearner
from oarlock.envs import EnvBatch, Observation, Step
from oarlock.envs.codec import Codec
from oarlock.errors import InputError
from oarlock.models import actor_critic
from oarlock.recipes.ddpg import DDPGConfig
from oarlock.replay import PrioritisedReplayBuffer

SMALL = {"env.id": "Pendulum-v1", "env.copies": 2, "total_steps": 24, "hidden": [4]}
SMALL |= {"eval.episodes": 1, "eval.max_steps": 2, "log.every": 8, "compile": False}
REPLAY = SMALL | {"algorithm": "ddpg", "warmup_steps": 8, "batch_size": 4}


class Uncounting(Learner):
    def update(self, rollout):
        return [{"loss": 1.0}] * 3


class Counting(Learner):
    def update(self, rollout):
        self.updates += self.agent.steps > 8
        return [{"seen": self.agent.steps}]


class Replacing(ReplayLearner):
    def update(self, rollout):
        return [{"loss": 1.0}]


class Extending(ReplayLearner):
    def update(self, rollout):
        return [*super().update(rollout), {"rows": len(self.replay)}]


class Forgetful(ReplayLearner):
    not_saved = ("replay",)


class Rowless(PrioritisedReplayBuffer):
    not_saved = ("fields",)


class Caching(PrioritisedReplayBuffer):
    not_saved = ("cache", "rng")

    def add(self, *fields, **named):
        self.cache = set()
        return super().add(*fields, **named)


class Keys(DDPGConfig):
    learner: str = "ReplayLearner"
    buffer: str = "PrioritisedReplayBuffer"

    def build_learner(self, agent, team, seed):
        kind = globals()[self.learner]
        if not issubclass(kind, ReplayLearner):
            return kind(agent)
        return kind(agent, globals()[self.buffer](50, seed=seed), batch_size=4, warmup_steps=8)


OWN = REPLAY | {"algorithm": f"{__name__}:Keys"}


@pytest.mark.parametrize(
    ("learner", "counts"),
    [
        ("Uncounting", [12, 24, 36]),
        ("Counting", [0, 4, 8]),
        ("Replacing", [4, 8, 12]),
        ("Extending", [0, 8, 16]),
    ],
)
def test_updates_are_counted_once(learner, counts, tmp_path, caplog):
    run = train(tmp_path, OWN, {"learner": learner, "total_steps": 16})
    oarlock.resume(run, {"total_steps": 24}, progress=False)
    assert [line["updates"] for line in run.metrics] == counts
    assert "untrained" not in caplog.text


@pytest.mark.parametrize(
    ("keys", "rows", "is_journalled"),
    [
        ({"learner": "Forgetful"}, 8, False),
        ({"buffer": "Rowless"}, 8, False),
        ({"buffer": "Caching"}, 24, True),
    ],
)
def test_not_saved_is_honoured_for_a_replay(keys, rows, is_journalled, tmp_path, monkeypatch):
    run, held = train(tmp_path, OWN, keys | {"total_steps": 16}), []
    assert any(run.path.glob("checkpoints/replay/*")) == is_journalled
    monkeypatch.setattr(Keys, "build_learner", keeping(Keys.build_learner, held))
    assert oarlock.resume(run, {"total_steps": 24}, progress=False).metrics[-1]["updates"] == 16
    assert max(len(learner.replay) for learner in held[1:]) == rows  # the first is the dry run's


def keeping(build, built):
    return lambda *arguments: built.append(build(*arguments)) or built[-1]


@pytest.mark.parametrize(
    ("keys", "optimizer", "rates", "updates"),
    [
        (SMALL | {"algorithm": "a2c", "rollout_steps": 4}, "optimizer", [24, 16, 8], [1, 2, 3]),
        (REPLAY | {"warmup_steps": 4}, "actor_optimizer", [18, 10, 2], [4, 12, 20]),
    ],
)
def test_a_rollout_is_learned_at_the_rate_of_its_start(keys, optimizer, rates, updates, tmp_path):
    def note(report):
        report.metrics["rate"] = getattr(report.agent.alg, optimizer).learning_rate

    key = "actor_lr" if "actor" in optimizer else "learning_rate"
    lines = train(tmp_path, keys, {key: {"start": 24e-4, "end": 0}}, callbacks=[note]).metrics
    assert [line["rate"] * 1e4 for line in lines] == pytest.approx(rates)
    assert [line["updates"] for line in lines] == updates


def test_a_setting_that_a_callback_moves_is_resumed(tmp_path):
    def anneal(report):
        report.agent.noise.sigma *= 0.5
        report.metrics["sigma"] = report.agent.noise.sigma

    keys = REPLAY | {"checkpoint.every": 12}
    whole = train(tmp_path / "whole", keys, callbacks=[anneal])
    resumed = oarlock.resume(cut(whole, tmp_path / "cut", 12), progress=False, callbacks=[anneal])
    assert outcome(resumed) == outcome(whole)


class Levers(EnvBatch):
    def __init__(self, copies, reaches):
        seen = spaces.Box(-1, 1, (1,))
        agents = {f"arm_{i}": (seen, spaces.Box(-x, x, (1,))) for i, x in enumerate(reaches)}
        self.copies, self.codec = copies, Codec(agents, by_name=True)
        self.team = self.codec.team

    def reset(self, seed):
        return Observation(np.ones((self.copies, len(self.team)), np.float32))

    def step(self, action):
        obs, ended = self.reset(0), np.ones(self.copies, bool)
        return Step(obs, action.copy(), np.ones(action.shape, bool), ended, obs)


SHARING = REPLAY | {"algorithm": "iddpg", "env.id": f"{__name__}:Levers", "share_actor": True}


def actors(run):
    return len(oarlock.load(run).agent.get_weights()["actor.bias_0"])


def test_only_agents_with_the_same_bounds_share_an_actor(tmp_path):
    assert Levers(1, [1, 5]).team == Levers(1, [1, 1]).team
    assert actors(train(tmp_path / "a", SHARING, {"env.kwargs.reaches": [1, 5, 1]})) == 2
    with pytest.raises(InputError, match="no two of arm_0, arm_1 are alike"):
        train(tmp_path / "b", SHARING, {"env.kwargs.reaches": [1, 5]})


def test_a_run_of_format_1_that_shared_across_bounds_goes_on(tmp_path, monkeypatch):
    with monkeypatch.context() as then:
        then.setattr(actor_critic, "like_agents", lambda team: [0, 0])
        run = train(tmp_path, SHARING, {"env.kwargs.reaches": [1, 5]}).path
    about = json.loads((run / "run.json").read_bytes())
    (run / "run.json").write_text(json.dumps(about | {"format_version": 1}))
    assert oarlock.resume(run, {"total_steps": 30}, progress=False).metrics[-1]["step"] == 30
    assert actors(run) == 1
