"""An agent that leaves or joins keeps its rewards, and bootstraps from the right value."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo import ParallelEnv
from two_cars import ONE, config_of

import oarlock
from oarlock.agents.learners.late_rewards import credited, hold
from oarlock.agents.learners.next_values import next_values_and_ends
from oarlock.envs import make_envs
from oarlock.runs import storage
from oarlock.sampling import evaluate, over_time
from oarlock.sampling.worker import Worker
from oarlock.training.trainer import build_learner


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Scout(ParallelEnv):
    """The scout acts once and leaves. Two steps later it is paid 10 if it chose 1, or else 1."""

    possible_agents, metadata = ["scout", "base"], {}

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.steps = ["scout", "base"], 0
        return dict.fromkeys(self.agents, ONE), {}

    def step(self, actions):
        self.choice, self.steps = actions.get("scout", getattr(self, "choice", 0)), self.steps + 1
        over = self.steps == 3
        self.agents = [] if over else ["base"]
        paid = {"scout": 10.0 * self.choice if over else float(self.steps == 1 and not self.choice)}
        return {"base": ONE}, paid, {"scout": True, "base": over}, {}, {}


@pytest.mark.parametrize("common", [None, "sum"])
def test_a_reward_for_an_absent_agent_is_scored(common):
    envs = make_envs(Scout, common_reward=common)
    score = evaluate(lambda obs: np.float32([[0, 1, 1, 0]]), envs, 1, 0)
    assert score["per_agent"] == {"scout": 10, "base": 0}


@pytest.mark.parametrize(
    "keys",
    [
        {"algorithm": "ippo", "rollout_steps": 30, "epochs": 2},
        {"algorithm": "iql", "warmup_steps": 100, "replay.n_step": 2},
        {"algorithm": "vdn", "warmup_steps": 100, "env.common_reward": "sum", "td_lambda": 1.0},
    ],
)
def test_a_reward_for_an_absent_agent_is_learned(keys):
    keys |= {"total_steps": 1500, "hidden": [8], "learning_rate": 0.01, "eval.sample": False}
    assert oarlock.train(keys, env=Scout, progress=False).metrics[-1]["eval/return/scout"] == 10


def test_steps_that_wait_for_a_late_reward_resume_exactly():
    keys = {"algorithm": "iql", "env.id": f"{__name__}:Scout", "total_steps": 200, "hidden": [4]}
    keys |= {"warmup_steps": 20, "log.every": 100}
    whole = oarlock.train(keys, progress=False)
    cut = oarlock.train(keys, progress=False, callbacks=[lambda report: report.stop()])
    assert storage.read_state(sorted(cut.path.glob("checkpoints/s*"))[-1])["learner"]["held"]
    oarlock.resume(cut, progress=False)
    np.testing.assert_equal(*(oarlock.load(run).agent.get_weights() for run in (whole, cut)))


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_late_rewards_go_to_the_last_action_of_their_episode(seed):
    rng, shape = np.random.default_rng(seed), (9, 2, 3)
    reward, alive, ended = rng.random(shape), rng.random(shape) < 0.5, rng.random(shape[:2]) < 0.2
    ended[-1], expected = True, np.zeros(shape)
    for step, copy, agent in np.ndindex(shape):
        for earlier in range(step, -1, -1):
            if earlier < step and ended[earlier, copy]:
                break
            if alive[earlier, copy, agent]:
                expected[earlier, copy, agent] += (
                    0.9 ** (step - earlier) * reward[step, copy, agent]
                )
                break
    np.testing.assert_allclose(credited(reward, alive, ended, 0.9), expected)
    held, ready = [], []
    for at, stays in enumerate(np.roll(alive, -1, 0)):
        step = {"fields": {"reward": reward[at], "alive": alive[at]}, "ended": ended[at]}
        ready += hold(held, step, stays, 0.9)
    np.testing.assert_allclose([each["fields"]["reward"] for each in ready], expected)


class Shift(Scout):
    """At step 4, the scout joins, terminates or is truncated."""

    def __init__(self, event):
        self.event = event

    def reset(self, seed=None, options=None):
        self.agents, self.steps = ["base"] if self.event == "joins" else ["scout", "base"], 0
        return dict.fromkeys(self.agents, ONE), {}

    def step(self, actions):
        self.steps += 1
        flags = {"scout": self.steps == 4}
        if self.steps == 4:
            self.agents = ["scout", "base"] if self.event == "joins" else ["base"]
        ends = [flags if self.event == word else {} for word in ("terminates", "is truncated")]
        return dict.fromkeys({*self.agents, *actions}, ONE), {}, *ends, {}


@pytest.mark.parametrize("event", ["joins", "terminates", "is truncated"])
def test_mappo_bootstraps_from_the_value_that_it_notes_next(event):
    envs = make_envs(Shift, 1, {"event": event})
    learner = build_learner(config_of("mappo"), envs.team, ())
    worker = Worker(envs, learner.agent, 0)
    rollout = worker.collect(4)[0]
    steps = over_time(rollout)
    alive = steps.get("alive", np.ones((4, 1, 2), bool))
    values = next_values_and_ends(learner.agent, rollout, steps | {"alive": alive})[0][-1, 0]
    assert values[1] == pytest.approx(worker.collect(1)[0][0].notes["values"][0, 1])
    if event == "is truncated":  # it goes on from its last observation
        assert values[0] == pytest.approx(steps["values"][0, 0, 0])


@pytest.mark.parametrize("recurrent", [0, 2])
def test_a_late_reward_is_learned_though_it_comes_in_a_later_rollout(recurrent):
    keys = {"rollout_steps": 2, "gamma": 0.5, "normalise_values": False, "recurrent": recurrent}
    envs, targets = make_envs(Scout), []
    learner = build_learner(config_of("ippo", **keys), envs.team, ())
    learner.passes, worker, chosen = None, Worker(envs, learner.agent, 0), []

    def note(obs, *, alive, target_values, actions, **_):
        targets.extend(zip(actions[alive[:, 0], 0], target_values[alive[:, 0], 0], strict=True))
        return {}

    learner.agent.learn = note
    for _ in range(30):
        rollout = worker.collect(2)[0]
        chosen += [x.notes["actions"][0, 0] for x in rollout if x.obs.alive is None]
        learner.update(rollout)
    assert [action for action, _ in targets] == chosen
    first_paid = chosen.index(1)  # until then, nothing shows that this env pays late
    for action, target in targets[first_paid + 1 :]:
        assert target == pytest.approx(0.25 * 10 if action else 1, abs=1e-5)
