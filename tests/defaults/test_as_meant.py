"""What is trained is what the env and the config meant."""

import itertools
from pathlib import Path
from typing import Literal, get_args, get_origin

import gymnasium
import numpy as np
import paddle
import pytest
from commands import refusal, succeed
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import ONLINE
from two_cars import Cars, config_of

import oarlock
from oarlock import testing
from oarlock.agents import A2CAgent, DDPGAgent
from oarlock.algorithms import A2C, DDPG
from oarlock.backend import device
from oarlock.config.building_envs import build_envs
from oarlock.config.checking import config_class
from oarlock.config.keys import keys_of
from oarlock.envs import ActionShape, Team, make_envs
from oarlock.models import A2CModel, ConvNet, DDPGModel
from oarlock.runs import storage
from oarlock.sampling.worker import Worker
from oarlock.schedules import linear
from oarlock.training.trainer import build_learner


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("algorithm", "team", "agents"),
    [
        ("mappo", None, 2),
        ("qmix", None, 2),
        ("ppo", None, 1),
        ("sac", True, 2),
        ("mappo", False, 1),
    ],
)
def test_tuple_spaces_with_one_reward_are_a_team_under_a_teams_algorithm(algorithm, team, agents):
    config = config_of(algorithm, f"{__name__}:Cars", **{"env.team": team})
    assert len(build_envs(config, 1, ()).team) == agents


@pytest.mark.parametrize(("env", "team"), [("CartPole-v1", "true"), ("simple_spread", "false")])
def test_a_team_key_that_the_env_cannot_obey_is_refused(env, team):
    assert f"env.team is {team}" in refusal("check", env, f"env.team={team}")


@settings(max_examples=12)
@given(st.integers(10, 75), st.integers(10, 75), st.sampled_from([None, [[4, 5, 3], [4, 2, 2]]]))
def test_convolutions_see_every_pixel(height, width, convolutions):
    network = ConvNet((1, height, width), convolutions, 2, seed=0)
    for weight in network.parameters():
        weight.set_value(np.ones(weight.shape, np.float32))
    frames = paddle.ones([1, 1, height, width])
    frames.stop_gradient = False
    assert (paddle.grad(network(frames), frames)[0].numpy() > 0).all()


def test_init_policy_pads_images_as_its_source_did():
    source = Path(__file__).parents[1] / "released_runs"
    keys = {"algorithm": "iql", "env.id": f"{source}/format_2_code.py:Board", "hidden": [4]}
    keys |= {"total_steps": 2, "init.policy": str(source / "iql-default-convolutions")}
    run = oarlock.train(keys, progress=False)
    old = oarlock.load(keys["init.policy"]).agent.get_weights()
    np.testing.assert_equal(oarlock.load(run).agent.get_weights(), old)


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [("Foraging-8x8-2p-2f-v3", {"max_episode_steps": 3}), ("rware-tiny-2ag-v2", {"max_steps": 3})],
)
def test_a_known_time_limit_is_a_truncation(name, options, terminal, reference):
    envs = make_envs(name, 1, options, reference=reference, terminal_at_limit=terminal)
    envs.reset(0)
    steps = [envs.step(np.zeros((1, envs.team.action_size), np.float32)) for _ in range(3)]
    assert [step.ended[0] for step in steps] == [False, False, True]
    assert (steps[-1].terminated == terminal).all()
    assert steps[-1].final.values.any() != terminal


def choices_of(algorithm):
    """Each key that takes one of a few values, with each value that is not its default."""
    for key in keys_of(config_class(algorithm)):
        if key.name.partition(".")[0] not in oarlock.config.Config.model_fields:
            kinds = (key.field.annotation, *get_args(key.field.annotation))
            values = [x for kind in kinds if get_origin(kind) is Literal for x in get_args(kind)]
            values += [False, True] if bool in kinds else []
            yield from ({key.name: value} for value in values if value != key.field.default)


@pytest.mark.parametrize("algorithm", ONLINE)
@pytest.mark.quick("matd3", "sac", "mappo", "qmix")
def test_every_value_of_every_choice_builds_and_learns(algorithm):
    fields = config_class(algorithm).model_fields
    base = {"hidden": [2], "warmup_steps": 0, "batch_size": 2, "updates_per_step": 1}
    base |= {"rollout_steps": 2, "epochs": 1, "minibatches": 1, "sequence_steps": 2}
    base = {key: value for key, value in base.items() if key in fields}
    is_teams = config_class(algorithm).for_teams or algorithm == "impala"
    envs = make_envs("Pendulum-v1" if algorithm == "crossq" else Cars, team=is_teams)
    frames = make_envs(lambda: gymnasium.wrappers.TransformObservation(
        Cars(), lambda _: np.eye(10, dtype=np.uint8), spaces.Box(0, 255, (10, 10), np.uint8)
    ))  # fmt: skip
    memories = [{}, {"recurrent": 2}] if "recurrent" in fields else [{}]
    for choice, memory in itertools.product(choices_of(algorithm), memories):
        if "normalise_features" in choice and memory:
            continue  # it is for frames without memory
        if algorithm == "happo" and choice.get("share_actor"):
            continue  # it is refused
        own = frames if "normalise_features" in choice else envs
        with device.configured("cpu", 1, "tuned", False):
            learner = build_learner(config_of(algorithm, **base | choice | memory), own.team, ())
            worker = Worker(own, learner.agent, 0)
            metrics = learner.update(worker.collect(2)[0])
        assert metrics and np.isfinite([*metrics[-1].values()]).all(), (choice, memory)


@pytest.mark.parametrize(
    ("keys", "part"),
    [
        ({"algorithm": "ippo", "rollout_steps": 10}, ("learner", "return_sums")),
        ({"algorithm": "iql", "warmup_steps": 10}, ("agent", "reward_normaliser")),
    ],
)
def test_init_policy_brings_the_scale_of_the_values(keys, part, caplog):
    keys |= {"total_steps": 30, "hidden": [2], "eval.episodes": 1}
    first = oarlock.train(keys, env=Cars, progress=False)
    more = {"init.policy": str(first.path), "total_steps": 1}
    second = oarlock.train(keys, more, env=Cars, progress=False)
    folders = [
        sorted(run.path.glob("checkpoints/s*"))[at] for run, at in ((first, -1), (second, 0))
    ]
    np.testing.assert_equal(*(storage.read_state(x)[part[0]][part[1]] for x in folders))
    assert "untrained" not in caplog.text


def test_a_hand_written_loop_learns_at_the_rate_at_which_it_sampled():
    rate, obs, rates = linear(0.02, 0, 32), np.ones((16, 3), np.float32), []
    a2c = A2CAgent(A2C(A2CModel(3, 2, [4], seed=0)), learning_rate=rate)
    ddpg = DDPGAgent(DDPG(DDPGModel(Team(["a"], [3], [ActionShape(1)]), [4])), actor_lr=rate)
    for _ in range(2):
        actions, values = a2c.sample(obs)
        a2c.learn(obs, actions, values, values)
        action = ddpg.sample(obs)
        for _ in range(2):
            ddpg.learn(obs, action, action, obs, np.zeros((16, 1), bool))
        rates.append((a2c.alg.optimizer.learning_rate, ddpg.alg.actor_optimizer.learning_rate))
    assert rates == [(0.02, 0.02), (0.01, 0.01)]


def test_an_axis_of_length_one_changes_no_observation():
    def make(shape):
        env = gymnasium.make("MountainCar-v0")
        return gymnasium.wrappers.TransformObservation(env, lambda x: x.reshape(shape), None)

    rows = [
        make_envs(make, 1, {"shape": shape}).reset(0).values for shape in ((2,), (2, 1), (1, 2))
    ]
    np.testing.assert_array_equal(rows[1:], [rows[0]] * 2)


def test_check_compiled_passes_the_defaults_of_ppo():
    testing.check_compiled({"algorithm": "ppo"}, discrete=True)


def test_check_builds_networks_for_only_a_few_of_a_large_team(monkeypatch):
    sizes, build = [], oarlock.config.Config.new_agent
    monkeypatch.setattr(
        oarlock.config.Config,
        "new_agent",
        lambda config, team, seed: sizes.append(len(team)) or build(config, team, seed),
    )
    printed = succeed("check", "simple_spread", "env.kwargs.N=12", "--seconds", 0)
    assert max(sizes) == 8 and "mappo" in printed and "has 12" in " ".join(printed.split())


def test_observations_for_each_agent_with_one_vector_of_actions_are_ambiguous():
    class Lights(gymnasium.Env):
        observation_space = spaces.Tuple([spaces.Box(0, 1, (1,))] * 2)
        action_space = spaces.MultiDiscrete([2, 2])

    with pytest.raises(oarlock.InputError, match="team=false"):
        make_envs(Lights, team=True)
