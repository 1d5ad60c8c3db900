"""Envs as people write them: teams in Tuples, gym's API, vectors, nested actions and masks."""

import sys
from decimal import Decimal
from fractions import Fraction
from functools import partial
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import ClipAction, RecordEpisodeStatistics, TimeLimit
from hypothesis import given, settings
from hypothesis import strategies as st
from small_envs import Tick, answering, play, tick

from oarlock import InputError
from oarlock.envs import ActionShape, Image, Team, make_envs
from oarlock.envs.codec import Codec


class Pair(gymnasium.Env):
    observation_space = Tuple([Box(0, 9, (1,)), Discrete(3)])
    action_space = Tuple([Discrete(2), Discrete(3)])
    reward, done, agents = (1, 2.5), False, (object(), object())

    def reset(self, seed=None, options=None):
        self.given = []
        return ([4], 0), {"action_mask": [[1, 0], [0, 1, 1]]}

    def step(self, actions):
        self.given.append(actions)
        return ([5], 2), self.reward, self.done, False, {"is_success": True, "measures": {"m": 1}}


def pair(**members):
    return type("Pair", (Pair,), members)


def test_a_gymnasium_env_with_a_reward_for_each_part_is_a_team():
    envs = make_envs(pair(done=True))
    assert envs.team.names == ("agent_0", "agent_1")
    (step,) = play(envs, 1, [0, 1, 0, 0, 1])
    assert (step.reward.tolist(), step.terminated.tolist()) == ([[1, 2.5]], [[True, True]])
    assert step.obs.values.tolist() == [[4, 1, 0, 0]]
    assert step.obs.mask.tolist() == [[1, 0, 0, 1, 1]]
    assert {k: v.tolist() for k, v in step.measures.items()} == {"m": [1], "success_rate": [1]}

    stored = Codec.from_json(envs.codec.to_json())
    assert stored.team == envs.team
    np.testing.assert_array_equal(stored.encode(*Pair().reset()).mask, step.obs.mask)
    assert stored.decode(np.float32([0, 1, 0, 0, 1])) == (1, 2)


def test_one_reward_means_one_agent_unless_the_env_counts_more():
    assert make_envs(pair(reward=1.0)).team.actions == (ActionShape.discrete(2, 3),)
    assert play(make_envs(pair(reward=3.0, n_agents=2)), 1)[0].reward.tolist() == [[3, 3]]
    with pytest.raises(InputError, match="an item for each of 2 agents"):
        play(make_envs(pair(reward=[1, 2, 3])), 1)


def test_an_agent_that_is_done_keeps_its_place_in_the_tuple():
    envs = make_envs(pair(done=[False, True]))
    first, second = play(envs, 2, [0, 1, 0, 0, 1])
    assert envs.envs[0].given == [(1, 2), (1, 0)]
    assert (first.terminated.tolist(), first.ended.tolist()) == ([[False, True]], [False])
    assert second.reward.tolist() == [[1, 2.5]]  # the env still pays it


def test_a_team_in_dicts_ends_on_the_key_for_all():
    class Named(gymnasium.Env):
        observation_space = action_space = Dict(a=Discrete(2), b=Discrete(2))

        def reset(self, seed=None, options=None):
            return {"a": 0, "b": 1}, {}

        def step(self, actions):
            return actions, {"b": 2, "a": 1}, {"__all__": True}, {"__all__": False}, {}

    (step,) = play(make_envs(Named), 1)
    assert (step.reward.tolist(), step.terminated.tolist()) == ([[1, 2]], [[True, True]])


GymBox = type("Box", (SimpleNamespace,), {"__module__": "gym.spaces.box"})
GymDiscrete = type("Discrete", (SimpleNamespace,), {"__module__": "gym.spaces.discrete"})


class Old:
    """No base class, gym's spaces, and an observation that is a pair."""

    observation_space = GymBox(low=0, high=2**31, shape=(2,), dtype=np.float32)
    action_space = GymDiscrete(n=2)

    def __init__(self, cut=False):
        self.cut = cut

    def seed(self, seed):
        self.seeded = seed % 1000

    def reset(self):
        self.time = 0
        return self.time, self.seeded

    def step(self, action):
        self.time += 1
        return (self.time, self.seeded), 1, self.time == 2, {"TimeLimit.truncated": self.cut}

    def render(self, mode="human"):
        return np.zeros((2, 2, 3), np.uint8) if mode == "rgb_array" else None


class OldInNewClothes(Old, gymnasium.Env):
    observation_space, action_space = Box(0, 1000, (2,)), Discrete(2)


@pytest.mark.parametrize("way", ["class", "subclass", "registered", "registered subclass", "gym"])
def test_gyms_old_api(way, monkeypatch):
    name = kind = OldInNewClothes if "subclass" in way else Old
    if "registered" in way:
        spec = gymnasium.envs.registration.EnvSpec(name := "Old-v0", kind, max_episode_steps=9)
        monkeypatch.setitem(gymnasium.registry, name, spec)
    if way == "gym":
        known = SimpleNamespace(registry=SimpleNamespace(env_specs=[name := "Old-v0"]))
        gym = SimpleNamespace(envs=known, make=lambda _, **options: Old(**options))
        monkeypatch.setitem(sys.modules, "gym", gym)
    envs = make_envs(name)
    first = envs.reset(0)
    assert first.values.tolist() == [[0, envs.episode_seeds[0] % 1000]]
    assert [step.terminated[0, 0] for step in play(envs, 2)] == [False, True]
    assert envs.render().shape == (2, 2, 3)


def test_an_old_time_limit_is_a_truncation():
    class Limited(OldInNewClothes):
        def step(self, action):
            obs, reward, done, _ = super().step(action)
            return obs, reward, done, {"TimeLimit.truncated": True} if done else {}

    for factory in (Limited, lambda: TimeLimit(Limited(), 9)):
        last = play(make_envs(factory), 2)[1]
        assert (last.ended[0], last.terminated[0, 0], last.final.values[0, 0]) == (True, False, 2)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_sync_vector_plays_as_its_envs_do_alone(mode):
    envs = make_envs(lambda: SyncVectorEnv([Tick] * 2, autoreset_mode=mode), 3)
    for step, alone in zip(play(envs, 7), play(make_envs(Tick, 3), 7), strict=True):
        np.testing.assert_equal(tuple(step), tuple(alone))


def test_nested_actions_by_hand():
    space = Dict([("z", Discrete(2, start=4)), ("a", Tuple([MultiBinary(2), Box(0, 4, (2,))]))])
    envs = make_envs(tick(action_space=space))
    assert envs.team.actions == (ActionShape(8, (2, 2, 2)),)
    play(envs, 1, [-1, 0.5, 0, 1, 0, 1, 1, 0])
    (action,) = envs.envs[0].given
    np.testing.assert_equal(action, {"z": 5, "a": ([1, 0], [0, 3])})
    assert action in space
    for mask in ([0, 1, 1, 0, 1, 1], {"z": [0, 1], "a": ([[1, 0], [1, 1]], None)}):
        obs = envs.codec.encode([0], {"action_mask": mask})
        assert obs.mask.tolist() == [[1, 1, 0, 1, 1, 0, 1, 1]]


LEAVES = [Box(-1, 3, (2, 1)), Box(0, 2, ()), Box(0, 5, (1,), np.int16), Discrete(3, start=-1)]
LEAVES += [Discrete(1), MultiBinary([2, 1]), MultiDiscrete([2, 4], np.int8)]
SPACES = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(Tuple)
        | st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(Dict)
    ),
    max_leaves=5,
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(SPACES)
def test_every_action_lies_in_its_space(space):
    codec = Codec.from_json(Codec({"agent": (Discrete(2), space)}, by_name=False).to_json())
    for row in np.random.default_rng(0).normal(size=(3, codec.team.action_size)):
        assert codec.decode(row.astype(np.float32)) in space
    assert Codec.from_team(codec.team).team == codec.team


def test_clip_action_keeps_the_bounds_beneath_it():
    envs = make_envs(lambda: RecordEpisodeStatistics(ClipAction(tick(action_space=Box(2, 6))())))
    play(envs, 1, [0.5])
    assert envs.envs[0].unwrapped.given[0].tolist() == [5]


def test_masks_from_a_method_beneath_a_wrapper():
    masked = tick(action_masks=lambda self: [self.time != choice for choice in range(3)])
    *_, second, last = play(make_envs(lambda: TimeLimit(masked(), 9)), 3)
    assert second.obs.mask.tolist() == [[1, 1, 0]]
    assert (last.final.mask.tolist(), last.obs.mask.tolist()) == ([[1, 1, 1]], [[0, 1, 1]])


@pytest.mark.parametrize(
    "spell",
    [Decimal, Fraction, np.float16, np.uint8, lambda x: [x], lambda x: np.full((1, 1), x), bool],
)
def test_one_number_in_any_type(spell):
    seen = {"observation_space": Discrete(2), "look": lambda self: spell(1)}
    (step,) = play(make_envs(answering(spell(1), spell(0), spell(0), None, **seen)), 1)
    assert (step.reward[0, 0], step.ended[0], step.obs.values.tolist()) == (1, False, [[0, 1]])


def test_images_are_found_in_dicts_and_in_teams():
    frame, depth = Box(0, 255, (10, 12, 3), np.uint8), Box(0, 1, (1, 10, 10))
    agents = {
        "a": (Box(0, 1, (12, 12)), Discrete(2)),
        "b": (Dict([("v", Discrete(4)), ("rgb", frame), ("depth", depth)]), Discrete(2)),
    }
    team = Codec(agents, by_name=True).team
    assert team.images == (Image(1, 4, (10, 12, 3)), Image(1, 364, (1, 10, 10), is_bytes=False))
    assert (team.frame_shape, team.obs_dtype) == (None, np.float32)
    assert Codec.from_team(team).team == team
    assert Team(["a"], [100], [ActionShape(1)], (10, 10)).images == (Image(0, 0, (10, 10)),)


def test_an_env_object_is_copied_with_its_settings():
    env = Tick()
    env.look = partial(np.float32, [7])
    assert make_envs(env, 2).reset(0).values.tolist() == [[7], [7]]
    assert not hasattr(env, "time")


def test_pettingzoos_own_ids():
    pytest.importorskip("pettingzoo.env_registry")
    envs = make_envs("classic/rps_v2", kwargs={"max_cycles": 2})
    assert [step.ended[0] for step in play(envs, 2)] == [False, True]
