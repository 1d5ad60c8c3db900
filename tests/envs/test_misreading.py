"""What would be misread is refused, mended or reported; and an env's own faults name it."""

import copy
import sys
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box, Discrete
from small_envs import Tick, answering, play, tick

from oarlock import InputError
from oarlock.envs import history, make_envs
from oarlock.envs.probes import Rivals


def frames(value):
    look = {"look": lambda self: np.full((10, 10), value if self.time else 0)}
    return make_envs(tick(observation_space=Box(0, 255, (10, 10), np.uint8), **look))


@pytest.mark.parametrize("value", [0.9, -1, 300, np.nan])
def test_pixels_that_a_cast_would_destroy_are_refused(value):
    with pytest.raises(InputError, match=r"agent 'agent': observation holds .* its space is uint8"):
        play(frames(value), 1)


@pytest.mark.parametrize(("value", "warnings"), [(200, 0), (200.0, 0), (200.5, 1)])
def test_pixels_that_survive_it_are_read(value, warnings, caplog):
    assert (play(frames(value), 2)[1].obs.values == 200).all()
    assert len(caplog.records) == warnings


def test_numbers_too_long_for_float32_are_reported(caplog):
    make_envs(tick(look=lambda self: np.array([1_700_000_001]))).reset(0)
    assert "keeps 7 digits" in caplog.text


def test_a_stack_of_colour_frames_that_is_no_image_is_reported(caplog):
    make_envs(tick(observation_space=Box(0, 255, (4, 10, 10, 3), np.uint8)))
    assert "env.frame_stack" in caplog.text


@pytest.mark.parametrize("flag", [{"a": False}, [False, False], "False", np.nan])
def test_a_flag_that_python_would_take_for_true_is_refused(flag):
    with pytest.raises(InputError, match="`terminated` must be true or false"):
        play(make_envs(answering(0, flag, False, {})), 1)


def rivals(place, change):
    class Changed(Rivals):
        def step(self, actions):
            result = list(super().step(actions))
            result[place] = change(result[place])
            return tuple(result)

    return make_envs(Changed)


@pytest.mark.parametrize("place", [1, 2, 3])
def test_keys_that_are_not_the_agents(place, caplog):
    with pytest.raises(InputError, match="the key 0, which is no agent's, and lacks 'left'"):
        play(rivals(place, lambda each: dict(enumerate(each.values()))), 1)
    steps = play(rivals(place, lambda each: each | {"team": 9}), 2)
    assert steps[1].reward.tolist() == [[-1, -1]]
    assert caplog.text.count("'team', which is no agent's") == 1


def test_new_wrappers_around_one_env_are_refused():
    env = Tick()
    with pytest.raises(InputError, match="a new env on each call"):
        make_envs(lambda: wrappers.TimeLimit(env, 9), 2)


WORLD = {"time": 0}


class OnAGlobal(Tick):
    def look(self):
        WORLD["time"] = self.time
        return super().look()


class OnItsClass(Tick):
    place = np.zeros(40)

    def look(self):
        self.place[0] = self.time
        return super().look()


class Holding(Tick):
    def __init__(self, board=None):
        self.board = board or [0]

    def look(self):
        self.board[0] = self.time
        return super().look()


class Tidy(Tick):
    log: ClassVar = []
    walls, calls = np.ones(40), 0

    def look(self):
        Tidy.calls += 1
        self.log.append(self.time)
        return super().look()


@pytest.mark.parametrize(
    ("factory", "options", "place"),
    [
        (OnAGlobal, {}, "the global WORLD"),
        (OnItsClass, {}, "OnItsClass.place"),
        (lambda template=Holding(): copy.copy(template), {}, "self.board"),  # noqa: B008
        (Holding, {"board": [0]}, None),
        (Tidy, {}, None),
    ],
)
def test_state_that_copies_share_is_named(factory, options, place, caplog):
    play(make_envs(factory, 2, options), 8)
    assert [f"share {place}," in each.message for each in caplog.records] == [True] * bool(place)


def as_ppo_scripts_do(outermost=lambda reward: np.clip(reward, -10, 10)):
    env = wrappers.NormalizeObservation(answering(50, False, False, {}, look=lambda _: [90])())
    env = wrappers.TransformObservation(env, lambda obs: np.clip(obs, -10, 10), None)
    return wrappers.TransformReward(wrappers.NormalizeReward(env), outermost)


def test_running_statistics_are_bypassed_with_their_clipping(caplog):
    step = play(make_envs(as_ppo_scripts_do, 2), 2)[1]
    assert (step.obs.values.tolist(), step.points.tolist()) == ([[90]] * 2, [[50]] * 2)
    assert ["normalises observations" in each.message for each in caplog.records] == [False, True]
    with pytest.raises(InputError, match=r"TransformReward depends on it.*normalises rewards"):
        make_envs(lambda: as_ppo_scripts_do(np.tanh))


def test_frozen_statistics_stay_and_a_wrapper_of_ones_own_is_reported(caplog):
    def frozen():
        env = wrappers.NormalizeObservation(Tick())
        env.obs_rms.mean, env.update_running_mean = np.float32([5]), False
        return env

    assert make_envs(frozen).reset(0).values.tolist() == [[-5]]
    assert not caplog.records
    make_envs(tick(__init__=lambda self: setattr(self, "rms", wrappers.utils.RunningMeanStd())))
    assert "Tick keeps running statistics" in caplog.text


def test_a_limit_that_the_env_takes_itself_reaches_it(monkeypatch):
    kind = tick(__init__=lambda self, max_episode_steps: setattr(self, "limit", max_episode_steps))
    spec = gymnasium.envs.registration.EnvSpec("Own-v0", kind, kwargs={"max_episode_steps": 5})
    monkeypatch.setitem(gymnasium.registry, "Own-v0", spec)
    assert make_envs("Own-v0", kwargs={"max_episode_steps": 7}).envs[0].unwrapped.limit == 7


@pytest.mark.parametrize("method", ["__init__", "reset", "step"])
@pytest.mark.parametrize("base", [Tick, Rivals])
@pytest.mark.parametrize("raised", [EOFError, BrokenPipeError, SystemExit])
def test_an_envs_own_exception_names_it_and_keeps_its_traceback(method, base, raised):
    def fail(self, *arguments, **options):
        raise raised(0)

    with pytest.raises(RuntimeError if raised is SystemExit else raised) as caught:
        play(make_envs(type("Rig", (base,), {method: fail})), 1)
    assert "Rig" in "".join(caught.value.__notes__)
    assert raised is SystemExit or caught.traceback[-1].name == "fail"


def test_copies_are_closed_when_a_later_one_fails_even_if_closing_does(caplog):
    made = []

    def make():
        if len(made) == 2:
            raise OSError("no licence left")
        made.append(tick(close=lambda self: sys.exit(made.remove(self)))())
        return made[-1]

    with pytest.raises(OSError, match="Copy 3 of make could not be made"):
        make_envs(make, 3)
    assert not made
    assert caplog.text.count("close() raised") == 2


def endless(choices):
    def step(self, action):
        self.time = (self.time * 3 + action) % 97
        return self.look(), 0.0, False, False, {}

    return make_envs(tick(step=step, action_space=Discrete(choices)), 2)


def test_the_history_holds_indices_and_reads_one_of_scores_too():
    envs, scores = endless(30_000), np.random.default_rng(0).random((5, 2, 30_000), np.float32)
    envs.reset(0)
    for action in scores[:4]:
        envs.step(action)
    saved, expected = envs.state_dict(), envs.step(scores[4]).obs.values
    assert saved["history"]["actions"].nbytes == 4 * 2 * 2
    for actions in (saved["history"]["actions"], scores[:4]):
        again = endless(30_000)
        again.reset(1)
        again.load_state_dict(saved | {"history": saved["history"] | {"actions": actions}})
        np.testing.assert_array_equal(again.step(scores[4]).obs.values, expected)
        assert (
            again.state_dict()["history"]["actions"].tolist()
            == envs.codec.pack(scores.reshape(10, -1)).reshape(5, 2, 1).tolist()
        )


def test_a_history_past_its_cap_says_so_and_recovers_with_the_next_episode(monkeypatch, caplog):
    monkeypatch.setattr(history, "MOST_BYTES", 8)  # one step of one index
    envs = make_envs(Tick)
    play(envs, 2)
    for _ in range(2):
        with pytest.raises(TypeError, match="over 1 steps is too long"):
            envs.state_dict()
    assert caplog.text.count("is not exact") == 1
    for _ in range(2):
        envs.step(np.zeros((1, 3)))
    assert envs.state_dict()["history"]["actions"].tolist() == [[[0]]]
