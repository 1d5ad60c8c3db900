"""Team returns, sampled scores, and simulators that allow one instance."""

import json
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from commands import succeed
from resume_envs import Drift
from resuming import COMMON, DDPG, REPLAY, TESTS, cut, outcome, train

import oarlock
from oarlock.config import files
from oarlock.config.building_envs import build_envs
from oarlock.config.changes import env_difference
from oarlock.config.checking import check
from oarlock.envs import ActionShape, Team
from oarlock.runs import migrate

HERE = Path(__file__)
SAC = f"{TESTS.parent / 'examples' / 'custom_algorithm.py'}:SACConfig"
A2C = files.merge(COMMON, {"algorithm": "a2c", "total_steps": 120, "eval.every": 30})


class Coin(gymnasium.Env):
    """One step, which pays 1 for heads."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(action), True, False, {}


class Rig(Drift):
    alive = tries = 0

    def __init__(self, chance="seed", render_mode=None):
        Rig.tries += 1
        if Rig.alive:
            raise OSError("the port is taken")
        super().__init__(chance)
        Rig.alive += 1

    def render(self):
        return np.full((8, 8, 3), 10 * self.steps, np.uint8)

    def close(self):
        Rig.alive -= 1


@pytest.fixture
def rig():
    Rig.alive = Rig.tries = 0
    yield {"env.id": f"{HERE}:Rig", "env.copies": 1, "total_steps": 150, "eval.every": 40}
    assert Rig.alive == 0


def test_a_teams_return_is_the_sum_over_its_agents(tmp_path):
    keys = {"algorithm": "iddpg", "env.id": "simple_tag", **REPLAY, "total_steps": 75}
    run = train(tmp_path, COMMON, keys)
    line = run.metrics[-1]
    for kind in ("train", "eval"):
        each = [value for name, value in line.items() if name.startswith(f"{kind}/return/")]
        assert len(each) == 4
        assert line[f"{kind}/team_return"] == pytest.approx(sum(each))
    score = oarlock.evaluate(run, episodes=1, seed=3)
    assert score["team_return"] == pytest.approx(sum(score["per_agent"].values()))
    words = ("eval", run.path, "--episodes", 1, "--seed", 3)
    assert json.loads(succeed(*words, "--json")) == score
    assert f"team return {score['team_return']:.2f}" in succeed(*words)
    for bad in ({"episodes": 0}, {"seed": -1}, {"sample": "often"}, {"device": "tpu"}):
        with pytest.raises(oarlock.InputError, match=next(iter(bad))):
            oarlock.evaluate(run, **bad)


def test_a_sampled_score_follows_the_policys_probabilities(tmp_path):
    keys = {"env.id": f"{HERE}:Coin", "total_steps": 3, "eval.sample": True, "eval.episodes": 400}
    run = train(tmp_path, A2C, keys)  # untrained, so the coin is fair
    scores = [oarlock.evaluate(run, seed=seed, trust=True)["return"] for seed in (0, 0, 1)]
    assert scores[0] == scores[1] != scores[2]
    assert [run.score, *scores] == pytest.approx([0.5] * 4, abs=0.1)
    best = json.loads(succeed("eval", run.path, "--no-sample", "--json", "--trust"))
    assert best["return"] in (0, 1)


@pytest.mark.parametrize(
    "keys",
    [
        {"algorithm": "ppo", "rollout_steps": 8, "epochs": 1},
        {"algorithm": SAC, "warmup_steps": 105, "batch_size": 8},  # draws from Paddle's generator
    ],
)
def test_sampling_changes_the_score_and_not_the_run(tmp_path, keys):
    keys = keys | {"env.id": DDPG["env"]["id"]}
    runs = [train(tmp_path / str(on), A2C, keys | {"eval.sample": on}) for on in (False, True)]
    np.testing.assert_equal(*(oarlock.load(run).agent.get_weights() for run in runs))
    assert runs[0].score != runs[1].score


def test_a_run_goes_on_with_the_code_that_it_began_with(tmp_path):
    nets = tmp_path / "edited_nets.py"
    nets.write_bytes((TESTS / "plain_models.py").read_bytes())
    keys = {"model": f"{nets}:PlainModel", "total_steps": 6, "log.every": 3, "eval.sample": True}
    run = train(tmp_path / "run", DDPG, keys, callbacks=[lambda _: nets.write_text("class Half(")])
    assert run.score < 0


def test_one_instance_trains_to_the_weights_of_separate_envs_and_resumes(tmp_path, rig):
    rig |= {"replay.n_step": 3}
    run = train(tmp_path / "one", DDPG, rig | {"env.single_instance": True})
    assert Rig.tries == 1
    apart = train(tmp_path / "apart", DDPG, rig | {"env.id": DDPG["env"]["id"]})
    assert outcome(run)[1] == outcome(apart)[1]
    resumed = oarlock.resume(cut(run.path, tmp_path / "cut", 70), progress=False)
    assert outcome(resumed) == outcome(run)


def test_a_second_copy_that_fails_names_the_key(tmp_path, rig):
    with pytest.raises(OSError, match=r"(?s)port is taken.*env\.single_instance=true"):
        train(tmp_path, DDPG, rig | {"env.copies": 2})


def test_a_second_copy_that_fails_sets_the_key_for_eval_and_video(tmp_path, rig, caplog):
    run = train(tmp_path / "run", DDPG, rig | {"env.kwargs.chance": "entropy"})
    first, second = caplog.messages
    assert "the port is taken" in first and "env.single_instance=true" in first
    assert "a new episode after each evaluation" in second
    Rig.tries = 0
    assert oarlock.evaluate(run, episodes=12, trust=True)["episodes"] == 12
    succeed("video", run.path, "--out", tmp_path / "rig.gif", "--episodes", 2, "--trust")
    assert Rig.tries == 2


@pytest.mark.parametrize("key", ["env.copies", "cluster.workers"])
def test_one_instance_allows_no_more_copies_or_workers(tmp_path, rig, key):
    with pytest.raises(oarlock.InputError, match=f"env.single_instance .* {key}"):
        train(tmp_path, DDPG, rig | {"env.single_instance": True, key: 2})


def test_a_run_that_was_stored_with_raw_atari_frames_gets_them_again(monkeypatch):
    def as_trained(config, shape):
        team = Team(["agent"], [np.prod(shape)], [ActionShape.discrete(6)], shape)
        monkeypatch.setattr(migrate, "read_codec", lambda run: SimpleNamespace(team=team))
        return migrate.as_trained(config, None)

    config = check({"algorithm": "a2c", "env": {"id": "ale_py:ALE/Pong-v5"}, "total_steps": 1})
    assert as_trained(config, (4, 84, 84)) == config
    with closing(build_envs(as_trained(config, (210, 160, 3)), 1, [])) as envs:
        assert envs.team.frame_shape == (210, 160, 3)


def test_runs_are_of_one_task_unless_a_key_changes_what_is_scored():
    old = {"id": "CartPole-v1", "kwargs": {}}
    new = old | {"wrappers": [], "time_limit": None, "frame_stack": 4, "common_reward": "sum"}
    assert env_difference(old, new) is None
    assert env_difference(old, new | {"time_limit": 9}) == "env.time_limit is unset against 9"
    here, there = (new | {"wrappers": [{"id": f"{folder}/w.py:W"}]} for folder in "ab")
    assert env_difference(here, there) is None
    assert "env.wrappers" in env_difference(old, here)
