"""A compiled env does what its own class does in Python, or is refused with the line."""

import runpy
import textwrap
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from compiled_envs import Faulty, Nim, Odd, Race, Room, Shop
from pettingzoo.test import api_test

import oarlock
from oarlock import InputError
from oarlock.backend import device
from oarlock.envs import make_envs
from oarlock.envs.compiled.batch import CompiledBatch
from oarlock.envs.wrappers import layers
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.joint_policy import at_random

CASES = [
    (Shop, {}, {}),
    (Odd, {}, {}),
    (Room, {}, {"time_limit": 9}),
    (Race, {}, {"state": True}),
    (Race, {"runners": 2}, {"state": True, "time_limit": 4}),
    (Nim, {}, {"time_limit": 4}),
]


def in_python(kind, kwargs, keys, copies, seed):
    """The uncompiled env, with each copy on the stream that the manual says it has."""
    envs = make_envs(kind, copies, kwargs, compile=False, **keys)
    for copy, env in enumerate(envs.envs):
        stream = np.random.SeedSequence(seed, spawn_key=(copy,))
        layers(env)[-1].np_random = np.random.default_rng(stream)
        env.reset = lambda reset=env.reset, **_: reset()
    return envs


def assert_alike(team, one, other):
    one, other = mask_absent(team, one), mask_absent(team, other)
    for name, ours, pythons in zip(one._fields, one, other, strict=True):
        assert (ours is None) == (pythons is None), name
        if ours is not None:
            np.testing.assert_allclose(ours, pythons, rtol=1e-6, err_msg=name)


@pytest.mark.parametrize(("kind", "kwargs", "keys"), CASES)
@pytest.mark.quick("Shop-*", "Odd-*", "Race-*", "Nim-*")
def test_it_plays_as_its_class_does_in_python(kind, kwargs, keys):
    ours, pythons = make_envs(kind, 3, kwargs, **keys), in_python(kind, kwargs, keys, 3, seed=5)
    assert isinstance(ours, CompiledBatch)
    assert ours.codec.to_json() == pythons.codec.to_json()
    for envs in (ours, pythons):
        envs.measure_info(["sold"] * (kind is Shop))
    team, act, obs, ends = ours.team, at_random(ours.team, 0), ours.reset(5), 0
    assert_alike(team, obs, pythons.reset(5))
    for _ in range(120):
        action = act(mask_absent(team, obs))
        step, expected = ours.step(action), pythons.step(action)
        assert_alike(team, obs := step.obs, expected.obs)
        if kind is Nim:  # nobody acts on the last view of a game, so it has no mask
            expected = expected._replace(final=expected.final._replace(mask=None))
        assert_alike(team, step.final, expected.final)
        np.testing.assert_allclose(step.reward, expected.reward, rtol=1e-6)
        np.testing.assert_equal(step[2:4], expected[2:4])
        np.testing.assert_equal(step.measures, expected.measures)
        ends += step.ended.sum()
    assert ends >= 6


@pytest.mark.parametrize(("kind", "kwargs", "keys"), CASES)
@pytest.mark.quick("Shop-*", "Odd-*", "Race-*", "Nim-*")
def test_saved_episodes_go_on_exactly(kind, kwargs, keys):
    envs, again = (make_envs(kind, 3, kwargs, **keys) for _ in range(2))
    act, obs = at_random(envs.team, 0), envs.reset(1)
    for count in range(70):
        if count == 13:
            again.load_state_dict(envs.state_dict())
        step = envs.step(action := act(mask_absent(envs.team, obs)))
        if count >= 13:
            np.testing.assert_equal(again.step(action), step)
        obs = step.obs


def test_a_game_is_a_pettingzoo_env():
    api_test(Nim().as_pettingzoo(), 50)


def test_a_registered_env_is_compiled_and_a_wrapped_one_is_not(caplog):
    gymnasium.register("CompiledShop-v0", Shop, max_episode_steps=3)
    envs = make_envs("CompiledShop-v0")
    envs.reset(0)
    steps = [envs.step(np.zeros((1, 1), np.float32)) for _ in range(3)]
    assert isinstance(envs, CompiledBatch)
    assert [step.ended[0] for step in steps] == [False, False, True]
    assert not make_envs(Shop, wrappers=["gymnasium.wrappers:ClipAction"]).is_batched
    assert "wrapped in ClipAction, so it runs as plain Python" in caplog.text


def test_a_schedule_applies_from_the_next_episode():
    envs = make_envs(Shop, time_limit=2)
    envs.measure_info(["sold"])
    envs.reset(0)
    envs.set_attributes({"demand": 0.0})
    sold = [envs.step(np.zeros((1, 1), np.float32)).measures["info/sold"][0] for _ in range(3)]
    assert min(sold[:2]) > 50
    assert sold[2] == 0
    with pytest.raises(InputError, match=r"prices.order to 0.5, so make it a float"):
        envs.set_attributes({"prices.order": 0.5})
    with pytest.raises(InputError, match="changes wind, and in a compiled env"):
        make_envs(Odd).set_attributes({"wind": 3.0})


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        (1, IndexError, r"out of bounds.\n.*line \d+: self.table\[3"),
        (2, IndexError, r"out of bounds.\n.*line \d+: seen = "),
        (3, ZeroDivisionError, r"division by zero.\n.*line \d+: reward = "),
        (4, RuntimeError, r"KeyError.*\n.*line \d+: raise KeyError"),
        (5, ValueError, "an observation or the state holds a NaN"),
        (6, ValueError, "a reward is NaN or infinite"),
    ],
)
def test_a_fault_names_the_copy_the_step_and_the_line(fault, kind, message):
    envs, action = make_envs(Faulty, 3), np.zeros((3, 2), np.float32)
    envs.reset(0)
    envs.storage.state["fault"][1] = fault
    for _ in range(44):
        envs.step(action)
    with pytest.raises(kind, match=f"Faulty, copy 1, at step 45 of its episode: .*{message}"):
        envs.step(action)


def test_on_several_threads_the_first_copy_that_fails_is_named():
    envs, action = make_envs(Faulty, 128), np.zeros((128, 2), np.float32)
    with device.configured("cpu", 3, "tuned"):
        for first in (120, 70, 3):
            envs.reset(0)
            envs.storage.state["fault"][[first, 127]] = 3, 4
            for _ in range(44):
                envs.step(action)
            with pytest.raises(ZeroDivisionError, match=f"copy {first}, at step 45 .*by zero"):
                envs.step(action)


@pytest.mark.parametrize("kind", [Race, Nim])
def test_copies_that_threads_share_play_as_a_few_on_one_thread_do(kind):
    many, few = make_envs(kind, 100), make_envs(kind, 31)
    actions = np.random.default_rng(0).random((60, 100, many.team.action_size), np.float32)
    with device.configured("cpu", 3, "tuned"):
        obs, _ = many.reset(1), few.reset(1)
        for action in actions:
            action = action if obs.mask is None else action * obs.mask
            step, wanted = many.step(action), few.step(action[:31])
            np.testing.assert_array_equal(step.obs.values[:31], wanted.obs.values)
            np.testing.assert_array_equal(step.reward[:31], wanted.reward)
            obs = step.obs
    assert (many.tables.age < 60).all() and many.tables.age[-16:].any()


def test_a_fault_in_training_comes_after_a_checkpoint(tmp_path):
    keys = {"algorithm": "ppo", "total_steps": 200, "rollout_steps": 20, "env.copies": 1}
    keys |= {"env.id": "compiled_envs:Faulty", "env.kwargs.fault": 1}
    with pytest.raises(IndexError, match="copy 0, at step 45") as raised:
        oarlock.train(keys, out=tmp_path, progress=False)
    assert "The run's state at step 40 is saved." in raised.value.__notes__


WRITTEN = """\
import random
import numpy as np
import oarlock
from gymnasium import spaces

def pay(x):
    return {pay}

class Written(oarlock.CompiledEnv):
    def __init__(self):
        self.observation_space, self.action_space = spaces.Box(-99, 99, (2,)), spaces.Discrete(2)
        self.start, self.luck, self.log = np.zeros(2), random.random(), []

    def reset(self, seed=None, options=None):
        self.at = self.start.copy()
        return self.at, {{}}

    def step(self, action):
        {line}
        return self.at, pay(action), False, False, {{}}
"""


def written(folder, line="pass", pay="1.0"):
    file = folder / f"written{len([*folder.iterdir()])}.py"
    file.write_text(textwrap.dedent(WRITTEN).format(line=line, pay=pay))
    return runpy.run_path(str(file))["Written"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("self.at += np.random.rand()", "Draw from self.np_random"),
        ("self.at.flat[action] = 1", r"does not check what .flat reads"),
        ("self.grid = [[action], [1]]", "a sequence of sequences. Make it an np.array"),
        ("self.at += random.random()", "Draw from self.np_random"),
        ("self.log.append(action)", r"self.log has the shape \(0,\) at one time and \(1,\)"),
        ("self.winner = action or None", "self.winner holds None.*such as -1"),
        ("self.at += self.action_space.sample()", "It uses a Discrete"),
        ("self.at += np.apply_along_axis(np.sum, 0, self.at)", "apply_along_axis"),
        ("self.at += self.at.max(axis=0, keepdims=True)", "max"),
    ],
)
def test_what_cannot_compile_gets_its_line_and_runs_in_python(tmp_path, line, cause):
    kind = written(tmp_path, line)
    with pytest.raises(InputError, match=cause) as raised:
        make_envs(kind)
    message = str(raised.value).splitlines()
    assert len(message) == 3
    assert "env.compile=false" in message[2]
    assert message[1].endswith(f"written0.py, line 19: {line}")
    with closing(make_envs(kind, compile=False)) as envs:
        envs.reset(0)
        assert envs.step(np.zeros((1, 2), np.float32)).reward == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("self.at += self.luck", "self.luck differs from one env to the next"),
        (
            "self.start += 1; self.at = self.start if action else self.at",
            "In a trial, .* two attributes are one array",
        ),
    ],
)
def test_what_would_differ_from_python_is_refused(tmp_path, line, cause):
    with pytest.raises(InputError, match=cause):
        make_envs(written(tmp_path, line))


def test_an_edit_to_a_function_that_it_calls_is_seen(tmp_path):
    for pay in (1.0, 2.0):
        envs = make_envs(written(tmp_path, pay=pay))
        envs.reset(0)
        assert envs.step(np.zeros((1, 2), np.float32)).reward == pay
