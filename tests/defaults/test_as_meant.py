"""What is trained is what the env and the config meant."""

import io
import itertools
import json
import subprocess
import sys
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
from pettingzoo import ParallelEnv

import oarlock
from oarlock import testing
from oarlock.agents import A2CAgent, DDPGAgent
from oarlock.agents.learners.late_rewards import credited, hold
from oarlock.agents.learners.next_values import next_values_and_ends
from oarlock.algorithms import A2C, DDPG
from oarlock.backend import device, streams
from oarlock.config import files
from oarlock.config.building_envs import build_envs
from oarlock.config.checking import ALGORITHMS, check, config_class, key_names
from oarlock.config.keys import keys_of
from oarlock.config.names import translation
from oarlock.envs import ActionShape, Team, make_envs
from oarlock.flags import with_words_as
from oarlock.models import A2CModel, ConvNet, DDPGModel
from oarlock.runs import storage
from oarlock.sampling import evaluate, over_time
from oarlock.sampling.worker import Worker
from oarlock.schedules import linear
from oarlock.training.trainer import build_learner

ONE = np.ones(1, np.float32)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def config_of(algorithm, env="x", **keys):
    return check(files.merge({"algorithm": algorithm, "env": {"id": env}, "total_steps": 99}, keys))


class Cars(gymnasium.Env):
    observation_space = spaces.Tuple([spaces.Box(0, 1, (1,))] * 2)
    action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

    def reset(self, *, seed=None, options=None):
        return (ONE, ONE), {}

    def step(self, action):
        return (ONE, ONE), float(sum(action)), True, False, {}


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


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_value_of_every_choice_builds_and_learns(algorithm):
    fields = config_class(algorithm).model_fields
    base = {"hidden": [2], "warmup_steps": 0, "batch_size": 2, "updates_per_step": 1}
    base |= {"rollout_steps": 2, "epochs": 1, "minibatches": 1, "sequence_steps": 2}
    base = {key: value for key, value in base.items() if key in fields}
    is_teams = config_class(algorithm).for_teams or algorithm == "impala"
    envs = make_envs(Cars, team=is_teams)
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


def takes_anything(named=None, mode="on", **options):
    env = Cars()
    env.options = {"named": named, "mode": mode, **options}
    return env


def test_yes_and_no_are_flags_unless_text_is_meant():
    text = "{named: no, mode: off, a: No, b: {c: [yes, off]}, d: 'no', e: [dk, no]}"
    keys = files.merge({}, files.parse_overrides([f"env.kwargs={text}"]))
    expected = {"named": False, "mode": "off", "a": False, "b": {"c": [True, False]}}
    for way in (
        keys,
        files.parse(
            files.dump(config_of("ppo", **{"env.kwargs": keys["env"]["kwargs"]}).model_dump())
        ),
    ):
        options = make_envs(takes_anything, 1, way["env"]["kwargs"]).envs[0].options
        assert options == expected | {"d": "no", "e": ["dk", "no"]}
        assert options["a"] is False and options["mode"] and options["e"][1]


@pytest.mark.parametrize(
    "value", [0.5, "no", "a: b", None, [1, 2], (3, 4), {"a": ["x"]}, Path("a/b"), "1e3", "C:\\new"]
)
def test_an_override_comes_back_as_it_was(value):
    assert files.parse_overrides([files.as_override("env.kwargs.x", value)]) == {
        "env.kwargs.x": value
    }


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


def test_a_tensor_of_one_value_is_a_number():
    assert float(paddle.to_tensor([1.5])) == 1.5 and int(paddle.to_tensor([[3]])) == 3
    assert "abc"[paddle.to_tensor([1])] == "b"


def test_an_axis_of_length_one_changes_no_observation():
    def make(shape):
        env = gymnasium.make("MountainCar-v0")
        return gymnasium.wrappers.TransformObservation(env, lambda x: x.reshape(shape), None)

    rows = [
        make_envs(make, 1, {"shape": shape}).reset(0).values for shape in ((2,), (2, 1), (1, 2))
    ]
    np.testing.assert_array_equal(rows[1:], [rows[0]] * 2)


def test_data_among_the_options_is_refused_by_name():
    keys = {"algorithm": "a2c", "total_steps": 1, "env.kwargs": {"market": {"prices": np.ones(3)}}}
    with pytest.raises(
        oarlock.InputError, match=r"env\.kwargs\.market\.prices is of the type ndarray.*env="
    ):
        oarlock.train(keys, env=Cars)


@pytest.mark.parametrize(
    ("algorithm", "key", "difference"),
    [
        ("ppo", "vf_coef", "twice"),
        ("ppo", "batch_size", "a count"),
        ("ppo", "eval_freq", "all copies"),
        ("ppo", "save_freq", "all copies"),
        ("sac", "ent_coef", "tune_alpha"),
        ("mappo", "q_nstep", "not a count"),
        ("mappo", "standardise_rewards", "not the rewards"),
        ("maddpg", "standardise_rewards", "does not have"),
    ],
)
def test_a_hint_says_where_our_key_means_something_else(algorithm, key, difference):
    assert difference in translation(key, list(key_names(config_class(algorithm))))


def test_a_name_outside_the_code_page_is_printed():
    stream = streams._usable(io.TextIOWrapper(io.BytesIO(), "cp1252", "surrogateescape"))
    print("实验", end="", file=stream, flush=True)
    assert stream.buffer.getvalue() == rb"\u5b9e\u9a8c"


def test_machine_code_is_compiled_again_when_a_neighbour_changes():
    header = "from oarlock.backend.compiled import compiled\n"
    Path("world.py").write_text(f"{header}from draws import draw\nstep = compiled(lambda: draw())")
    for number in (1, 22):
        Path("draws.py").write_text(f"{header}draw = compiled(lambda: {number})")
        command = [sys.executable, "-c", "import world; print(world.step())"]
        assert json.loads(subprocess.check_output(command)) == number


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


def test_a_word_for_no_is_a_flag_in_a_group_beside_text():
    words = files.parse("kwargs: {layers: [{use: no}, plain], countries: [dk, no]}")["kwargs"]
    assert with_words_as(bool, words) == {
        "layers": [{"use": False}, "plain"],
        "countries": ["dk", "no"],
    }


def test_observations_for_each_agent_with_one_vector_of_actions_are_ambiguous():
    class Lights(gymnasium.Env):
        observation_space = spaces.Tuple([spaces.Box(0, 1, (1,))] * 2)
        action_space = spaces.MultiDiscrete([2, 2])

    with pytest.raises(oarlock.InputError, match="team=false"):
        make_envs(Lights, team=True)
