"""The keys under env: wrappers, frame_stack, common_reward, time_limit and state."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from gymnasium.wrappers import FrameStackObservation
from small_envs import Tick, answering, play, tick
from test_adapters import Scripted

from oarlock import InputError
from oarlock.envs import make_envs
from oarlock.envs.codec import Codec
from oarlock.envs.make import names_outside_code
from oarlock.sampling.experience import mask_absent

COMINGS = [("ab", "ab", "", ""), ("abc", "abc", "", ""), ("c", "abc", "a", "b"), ("", "c", "", "c")]


def test_wrappers_go_on_innermost_first():
    wrappers = [
        {"id": "gymnasium.wrappers:ClipReward", "kwargs": {"max_reward": 0.25}},
        {"id": "gymnasium.wrappers:TimeLimit", "kwargs": {"max_episode_steps": "2"}},
        "gymnasium.wrappers:TimeAwareObservation",
    ]
    last = play(make_envs(Tick, wrappers=wrappers), 2)[1]
    assert (last.reward[0, 0], last.ended[0], last.final.values.tolist()) == (0.25, True, [[2, 2]])
    assert not names_outside_code(wrappers[2])
    assert names_outside_code("gymnasium.wrappers:RecordVideo")


@pytest.mark.parametrize(
    ("env", "keys", "message"),
    [
        (Tick, {"wrappers": ["gymnasium.wrappers:ClipRewrd"]}, "Did you mean 'ClipReward'"),
        (Tick, {"wrappers": ["gymnasium.wrappers:TimeLimit"]}, "needs the option 'max_episode"),
        (Tick, {"wrappers": ["gymnasium.wrappers:ClipAction"]}, "ClipAction cannot wrap"),
        (Tick, {"wrappers": ["builtins:repr"]}, "must return an env"),
        (Tick, {"wrappers": [{"name": "a:b"}]}, "Each of env.wrappers is"),
        (Tick, {"state": True}, r"no state\(\), which env.state asks for"),
        (Tick, {"common_reward": "max"}, "sum or mean"),
        (Tick, {"frame_stack": 0}, "whole number from 1"),
        ("simple", {"time_limit": 5}, "max_cycles"),
    ],
)
def test_a_key_that_cannot_apply_is_refused(env, keys, message):
    with pytest.raises(InputError, match=message):
        make_envs(env, **keys)


class Dice(Tick):
    observation_space = Dict(box=Box(0, 1, (2, 3)), on=MultiBinary(2), side=Discrete(3, start=1))

    def look(self):
        draw = self.np_random
        return {
            "box": draw.random((2, 3), "f"),
            "on": draw.integers(2, size=2),
            "side": 1 + self.time % 3,
        }


def test_stacks_are_gymnasiums():
    envs = make_envs(Dice, 2, frame_stack=2)
    theirs = make_envs(lambda: FrameStackObservation(Dice(), 2), 2)
    for ours, step in zip(play(envs, 7), play(theirs, 7), strict=True):
        np.testing.assert_equal(tuple(ours), tuple(step))
    stack, _ = FrameStackObservation(Dice(), 2).reset(seed=0)
    stored = Codec.from_json(envs.codec.to_json())
    np.testing.assert_array_equal(stored.encode(stack).values, theirs.codec.encode(stack).values)


@pytest.mark.parametrize(("shape", "axis"), [((10, 12, 3), 2), ((3, 10, 12), 0), ((10, 12), 0)])
def test_the_frames_of_an_image_are_joined_along_its_channels(shape, axis):
    def look(self):
        return np.random.default_rng(self.time).integers(0, 256, shape, np.uint8)

    kind = tick(observation_space=Box(0, 255, shape, np.uint8), look=look)
    envs = make_envs(kind, frame_stack=2)
    first, second = (s.obs.values.reshape((1, *shape)[-3:]) for s in play(make_envs(kind), 2))
    expected = np.concatenate([first, second], axis)
    assert envs.team.frame_shape == expected.shape
    np.testing.assert_array_equal(play(envs, 2)[1].obs.values, expected.reshape(1, -1), strict=True)
    with pytest.raises(InputError, match="more channels than"):
        make_envs(kind, frame_stack=12)


def test_stacks_and_the_common_reward_follow_agents_that_come_and_go():
    envs = make_envs(lambda: Scripted(*COMINGS), frame_stack=2, common_reward="sum")
    joins, leave, ends = steps = play(envs, 3)
    assert joins.obs.values.tolist() == [[1, 2, 1, 2, 2, 2]]
    assert leave.final.values.tolist() == [[0, 0, 2, 3, 2, 3]]
    assert leave.obs.values.tolist() == [[0, 0, 0, 0, 2, 3]]
    assert ends.obs.values.tolist() == [[1, 1, 1, 1, 0, 0]]
    assert [step.reward[0].tolist() for step in steps] == [[3, 3, 3]] * 3
    assert [step.points[0].tolist() for step in steps] == [[1, 1, 1]] * 3
    mean = make_envs(lambda: Scripted(*COMINGS), common_reward="mean")
    assert play(mean, 1)[0].reward.tolist() == [[1, 1, 1]]


def test_an_end_at_the_time_limit_is_a_truncation_and_one_before_it_is_not():
    def ending(at):
        def step(self, action):
            obs, reward, *_ = Tick.step(self, action)
            return obs, reward, self.time == at, False, {"is_success": self.time == at}

        return tick(step=step)

    for at, terminated, success in ((2, False, 1), (9, False, 0)):
        steps = play(make_envs(ending(at), time_limit=2), 4)
        assert [step.ended[0] for step in steps] == [False, True] * 2
        assert (steps[3].terminated[0, 0], steps[2].measures) == (terminated, None)
        assert steps[3].measures["success_rate"] == [success]
    assert play(make_envs(ending(1), time_limit=2), 1)[0].terminated[0, 0]

    team = make_envs(lambda: Scripted(COMINGS[0], ("", "ab", "ab", "")), time_limit=1)
    (step,) = play(team, 1)
    assert (step.ended[0], step.terminated.any()) == (True, False)
    assert step.final.values.tolist() == [[2, 2, 0]]


class Open(Scripted):
    def state(self):
        if self.time == 3:
            raise AttributeError("the world is gone")
        return np.array([[self.time, 7]])


def test_the_state_is_on_both_observations_and_outlives_their_handling():
    last = play(make_envs(tick(state=lambda self: [self.time, 7]), state=True), 3)[2]
    assert (last.final.state.tolist(), last.obs.state.tolist()) == ([[3, 7]], [[0, 7]])

    envs = make_envs(lambda: Open(*COMINGS), state=True, frame_stack=2)
    _, leave, ends = play(envs, 3)
    assert Codec.from_json(envs.codec.to_json()).team.state_size == 2
    handled = pickle.loads(pickle.dumps(mask_absent(envs.team, leave.obs)))
    assert (len(handled), handled.state.tolist()) == (4, [[2, 7]])
    assert (ends.final.state.tolist(), ends.obs.state.tolist()) == ([[2, 7]], [[0, 7]])


def test_the_state_is_not_read_unless_it_is_asked_for():
    envs = make_envs(answering(0, False, False, {}, state=lambda self: 1 / 0))
    assert (envs.team.state_size, play(envs, 1)[0].obs.state) == (0, None)


@pytest.mark.parametrize("reference", [False, True])
def test_a_particle_worlds_state_is_all_its_observations(reference):
    envs = make_envs("simple_push", 2, {"max_cycles": 1}, reference=reference, state=True)
    (step,) = play(envs, 1)
    for obs in (step.obs, step.final):
        np.testing.assert_array_equal(obs.state, obs.values)


def test_a_shaped_env_resumes_in_mid_episode():
    def make():
        kind = type("Open", (Dice,), {"state": lambda self: [self.time]})
        return make_envs(kind, 2, frame_stack=3, time_limit=2, state=True, common_reward="sum")

    envs, again, action = make(), make(), np.zeros((2, 3))
    play(envs, 3)
    again.reset(9)
    again.load_state_dict(envs.state_dict())
    for _ in range(3):
        np.testing.assert_equal(tuple(again.step(action)), tuple(envs.step(action)))


def test_a_copys_episodes_do_not_depend_on_how_the_batch_is_split():
    whole, part = (make_envs(gymnasium.make("CartPole-v1"), copies) for copies in (3, 1))
    part._first_copy = 2
    for step, own in zip(play(whole, 25), play(part, 25), strict=True):
        np.testing.assert_array_equal(step.obs.values[2:], own.obs.values)
