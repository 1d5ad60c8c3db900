"""Short runs on envs whose right answer is known."""

from pathlib import Path

import numpy as np
import probe_envs
import pytest
from probe_envs import Aim, Shifts
from resuming import as_a_stranger

import oarlock
from oarlock.backend import device

TESTS = Path(__file__).parents[1]
QUIET = {"eval.every": 0, "checkpoint.every": 0}


def train(tmp_path, algorithm, env, steps, **keys):
    config = {
        "algorithm": algorithm,
        "env.id": f"{TESTS}/probe_envs.py:{env}",
        "total_steps": steps,
    }
    return oarlock.train(config | QUIET, keys, out=tmp_path / "run", progress=False)


@pytest.mark.parametrize(
    ("algorithm", "keys", "expected"),
    [
        ("ddpg", {}, 1 / (1 - 0.8)),
        ("ddpg", {"replay.n_step": 3, "replay": {"prioritised": True, "beta": 1}}, 1 / (1 - 0.8)),
        ("td3", {"kernels": "stock"}, 1 / (1 - 0.8)),
        # One step in four is the last, so V = 1 + 0.8 * 0.75 * V.
        ("ddpg", {"env.kwargs.terminates": True}, 1 / (1 - 0.8 * 0.75)),
    ],
)
@pytest.mark.quick("ddpg-*")
def test_a_time_limit_is_not_the_end_of_the_world(tmp_path, algorithm, keys, expected):
    small = {"gamma": 0.8, "tau": 0.2, "hidden": [16], "warmup_steps": 200, "noise.sigma": 1}
    rate = {"critic_lr": {"start": 0.02, "end": 0}}
    # So that the values are in the env's units, and an end is as likely after each step.
    small |= {"normalise_rewards": False, "replay.n_step": 1}
    run = train(tmp_path, algorithm, "Constant", 900, **small | rate | keys)
    agent = oarlock.load(run).agent
    obs, actions = agent.obs_tensor(np.ones((9, 1))), device.tensor(np.linspace([-1], [1], 9))
    assert agent.alg.model.Q1(obs, actions).mean().item() == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("algorithm", ["ddpg", "td3"])
def test_three_lines_learn_an_untidy_gymnasium_env(tmp_path, algorithm):
    run = train(tmp_path, algorithm, "Aim", 2000)
    assert run.score > -0.1  # aiming at the middle scores -0.4
    env = Aim()
    assert env.step(oarlock.load(run).predict(env.reset(seed=1)[0]))[1] > -0.15


@pytest.mark.parametrize("algorithm", ["iddpg", "maddpg", "matd3"])
@pytest.mark.quick("maddpg")
def test_three_lines_learn_an_untidy_team(tmp_path, algorithm):
    policy, env = oarlock.load(train(tmp_path, algorithm, "Shifts", 3000)), Shifts()
    returns = dict.fromkeys(env.possible_agents, 0.0)
    for seed in range(10):
        obs, _ = env.reset(seed)
        while env.agents:
            obs, rewards, *_ = env.step(policy.predict(obs, agents=env.agents))
            for name, reward in rewards.items():
                returns[name] += reward / 10
    assert returns == pytest.approx(Shifts.best_returns, rel=0.15)


@pytest.mark.parametrize(
    ("algorithm", "model"),
    [("ddpg", "PlainModel"), ("ddpg", "NormalisedModel"), ("td3", "TwinModel")],
)
@pytest.mark.filterwarnings("ignore:When training, we now always track")
@pytest.mark.quick("ddpg-PlainModel")
def test_a_model_written_for_parl_learns_when_a_config_names_it(tmp_path, algorithm, model):
    run = train(tmp_path, algorithm, "Aim", 2000, model=f"{TESTS}/plain_models.py:{model}")
    assert run.score > -0.2
    with (
        as_a_stranger(),
        pytest.raises(oarlock.InputError, match=f"plain_models.py:{model}.*trust=True"),
    ):
        oarlock.load(run)
    assert type(oarlock.load(run, trust=True).agent.alg.model).__name__ == model


@pytest.mark.parametrize("algorithm", ["a2c", "ppo"])
@pytest.mark.parametrize(("env", "least"), [("Aim", -0.2), ("Locks", 1), ("Spot", 3)])
@pytest.mark.quick("Aim-*-ppo", "Locks-*-ppo", "Spot-*-a2c")
def test_on_policy_algorithms_learn_each_kind_of_action_and_frames(tmp_path, algorithm, env, least):
    keys = {"env.copies": 8, "rollout_steps": 4 if algorithm == "a2c" else 32, "gamma": 0.5}
    keys |= {"learning_rate": {"start": 0.01 if env == "Aim" else 0.003, "end": 0}, "hidden": [32]}
    keys |= {"normalise_advantages": True, "entropy_bonus": 0} if env == "Aim" else {}
    run = train(tmp_path, algorithm, env, 10_000 if env == "Aim" else 3000, **keys)
    assert run.score >= least
    env = getattr(probe_envs, env)()
    assert env.action_space.contains(oarlock.load(run).predict(*env.reset(seed=0)))
