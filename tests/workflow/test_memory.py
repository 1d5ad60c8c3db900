"""Everything that acts keeps an agent's memory through an episode, and clears it at the end."""

import json

import numpy as np
import paddle
import pytest
from commands import refusal, succeed
from counting import Count, Counter
from resuming import TESTS, cut, outcome, train

import oarlock
from oarlock.envs import make_envs
from oarlock.sampling import evaluate
from oarlock.sampling.worker import Worker

HERE = TESTS / "counting.py"
KEYS = {
    "algorithm": f"{HERE}:CountingConfig",
    "env": {"id": f"{HERE}:Count", "copies": 3},
    "total_steps": 90,
    "checkpoint": {"every": 27, "keep": 9},
    "eval": {"every": 33, "episodes": 13},  # more than its copies
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("one"), KEYS)


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    changes = {"env.id": f"{HERE}:CountTogether", "total_steps": 3, "eval.sample": True}
    return train(tmp_path_factory.mktemp("two"), KEYS, changes)


def test_a_run_resumes_in_mid_episode(run, tmp_path, caplog):
    assert outcome(oarlock.resume(cut(run.path, tmp_path / "a", 27))) == outcome(run)
    assert "afresh" not in caplog.text


def test_a_worker_forgets_the_episodes_that_it_cannot_resume():
    worker = Worker(make_envs(Count, 2), Counter(1), seed=0)
    worker.collect(1)
    assert worker.resume(worker.state_dict() | {"envs": "they are gone"}, seed=1)
    assert worker.collect(1)[0][0].notes["before"].tolist() == [[1], [1]]


def test_a_single_instance_takes_up_its_memory_after_each_evaluation(tmp_path, caplog):
    changes = {"env": {"copies": 1, "single_instance": True}, "eval": {"every": 4, "episodes": 1}}
    run = train(tmp_path, KEYS, changes | {"total_steps": 24})
    assert run.metrics[-1]["step"] == 24
    assert caplog.messages == ["Random play cannot be scored: AssertionError()"]


def test_evaluation_clears_the_memory_of_an_episode_that_it_cuts():
    assert evaluate(Counter(1), make_envs(Count, 2), 6, seed=0, max_steps=1)["return"] == 1


@pytest.mark.parametrize("sample", ["--sample", "--no-sample"])
def test_a_guest_has_a_memory_of_its_own(team, sample):
    words = (team.path, "--with", f"agent_1={team.path}", "--trust", sample)
    score = json.loads(succeed("eval", *words, "--json"))
    assert score["return"] == score["episode_length"] > 2


def test_a_video_starts_each_episode_with_an_empty_memory(run, tmp_path):
    said = succeed("video", run.path, "--episodes", 3, "--out", tmp_path / "a.gif", "--trust")
    assert int(said.split()[-4]) >= 6  # frames


def test_a_policy_remembers_until_it_is_reset(run):
    policy, blank = oarlock.load(run, trust=True), np.zeros((3, 1))
    assert [policy.predict([0.0]) for _ in range(3)] == [1, 2, 3]
    with pytest.raises(oarlock.InputError, match=r"given 3 observations. Call reset\(\)"):
        policy.predict(blank)
    policy.reset()
    assert policy.predict(blank).tolist() == [1, 1, 1]
    policy.reset([False, True, False])
    assert policy.predict(blank).tolist() == [2, 1, 2]
    for wrong in ([True], [0, 1, 2]):
        with pytest.raises(oarlock.InputError, match="a flag for each of the 3 rows"):
            policy.reset(wrong)


def test_an_exported_agent_takes_and_gives_its_own_state_from_zeros(team, tmp_path):
    assert "Pass --no-sample" in refusal("export", team.path, "--out", tmp_path)
    said = succeed("export", team.path, "--out", tmp_path, "--no-sample")
    assert said.count("next_state float32 [batch, 1]") == 2
    model, obs = paddle.jit.load(str(tmp_path / "agent_1")), paddle.zeros([2, 1])
    action, state = model(obs, paddle.to_tensor([[0.0], [4.0]]))
    assert (action.tolist(), model(obs, state)[0].tolist()) == ([1, 5], [2, 6])


def test_an_export_whose_state_goes_astray_is_not_written(run, tmp_path, monkeypatch):
    kind = type(oarlock.load(run, trust=True).agent)
    step = kind.greedy_step
    monkeypatch.setattr(
        kind, "greedy_step", lambda *x: (step(*x)[0], x[2] + paddle.in_dynamic_mode())
    )
    assert "greedy_step() must agree" in refusal("export", run.path, "--out", tmp_path, "--trust")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(copies, len(self.state_slices))", "copies", r"initial_state\(7\) .* not \[7\]"),
        ("}, after\n", "}, None\n", r"next state like .* \[7, 1\], not None"),
    ],
)
def test_a_slip_in_an_agents_state_is_named_before_training(tmp_path, old, new, message):
    (tmp_path / "slip.py").write_text(HERE.read_text().replace(old, new))
    with pytest.raises(oarlock.InputError, match=message):
        train(tmp_path / "run", KEYS, {"algorithm": f"{tmp_path / 'slip.py'}:CountingConfig"})
