"""The Gymnasium and PettingZoo adapters, against the bare env and against scripted episodes."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from oarlock.envs import GymnasiumBatch, PettingZooBatch, make_envs
from oarlock.errors import InputError


class Counter(gymnasium.Env):
    """Counts in one reused array, and ends on its second step with a mask that allows nothing."""

    observation_space, action_space = Box(0, 9, (1,), np.float64), Discrete(2)

    def __init__(self, terminates=False, reward=1.0):
        self.count, self.terminates, self.reward = np.zeros(1), terminates, reward

    def reset(self, seed=None, options=None):
        self.count[:] = 0
        return self.count, {"action_mask": np.int8([1, 0])}

    def step(self, action):
        self.count += 1
        over = self.count[0] == 2
        info = {"action_mask": np.int8([0, not over])}
        return self.count, self.reward, over and self.terminates, over, info


class Scripted(ParallelEnv):
    """Plays back frames of who is listed in `agents`, observed, terminated and truncated."""

    def __init__(self, *frames):
        self.possible_agents, self.frames, self.given = ["a", "b", "c"], frames, []

    def observation_space(self, agent):
        return Box(0, 9, (1,))

    def action_space(self, agent):
        return Box(2, 4, (1,)) if agent == "a" else Discrete(2, start=5)

    def reset(self, seed=None, options=None):
        self.time = 0
        obs, *_, infos = self.frame()
        return obs, infos

    def step(self, actions):
        assert all(action in self.action_space(agent) for agent, action in actions.items())
        self.given.append("".join(actions))
        self.time += 1
        return self.frame()

    def frame(self):
        listed, observed, terminated, truncated = self.frames[self.time]
        self.agents = list(listed)
        obs = {agent: np.float32([self.time + 1]) for agent in reversed(observed)}
        infos = {"b": {"action_mask": [0, "b" in listed]}}
        flags = (dict.fromkeys(agents, True) for agents in (terminated, truncated))
        return obs, dict.fromkeys("cba", 1.0), *flags, infos


def play(*frames):
    envs = PettingZooBatch(lambda: Scripted(*frames))
    first = envs.reset(0)
    return envs, first, [envs.step(np.zeros((1, 5), np.float32)) for _ in frames[1:]]


def row(array):
    return array[0].tolist()


def test_every_episode_replays_on_the_bare_env_from_its_seed():
    envs = make_envs("Pendulum-v1", 2, {"max_episode_steps": 3})
    bare, rng = gymnasium.make("Pendulum-v1"), np.random.default_rng(0)
    obs = envs.reset(5)
    for _ in range(3):
        np.testing.assert_array_equal(obs.values[1], bare.reset(seed=envs.episode_seeds[1])[0])
        for time in range(3):
            action = rng.uniform(-1, 1, (2, 1)).astype(np.float32)
            step = envs.step(action)
            truth, reward, *_ = bare.step(2 * action[1])
            np.testing.assert_array_equal(step.final.values[1], truth)
            assert step.reward[1, 0] == np.float32(reward)
            assert step.ended.tolist() == [time == 2] * 2
            assert not step.terminated.any()
        obs = step.obs


def test_neighbouring_seeds_share_no_episode():
    def seeds(seed):
        envs = GymnasiumBatch(Counter, 4)
        envs.reset(seed)
        seen = set(envs.episode_seeds)
        for _ in range(4):
            envs.step(np.zeros((4, 2), np.float32))
            seen |= set(envs.episode_seeds)
        return seen

    assert seeds(0) == seeds(0)
    assert len(seeds(0) | seeds(1)) == 24


def test_the_end_of_a_gymnasium_episode():
    kinds = iter([False, True])
    envs = GymnasiumBatch(lambda: Counter(terminates=next(kinds)), 2)
    first = envs.reset(0)
    middle, last = (envs.step(np.zeros((2, 2), np.float32)) for _ in range(2))
    assert [row(obs.values) for obs in (first, middle.obs, last.obs)] == [[0], [1], [0]]
    assert [row(obs.mask) for obs in (first, middle.obs, last.obs)] == [[1, 0], [0, 1], [1, 0]]
    assert last.final.values.tolist() == [[2], [2]]
    assert last.final.mask.tolist() == [[1, 1], [0, 0]]
    assert last.final.alive.tolist() == [[True], [False]]
    assert last.terminated.tolist() == [[False], [True]]
    assert last.obs.alive is None


def test_agents_that_join_terminate_and_are_truncated():
    envs, first, (joins, leave, ends) = play(
        ("ab", "ab", "", ""), ("abc", "abc", "", ""), ("c", "abc", "a", "b"), ("", "c", "", "c")
    )
    assert envs.envs[0].given == ["ab", "abc", "c"]
    assert (row(first.values), row(first.alive)) == ([1, 1, 0], [1, 1, 0])
    assert row(first.mask) == [1, 0, 1, 0, 0]

    assert row(joins.reward) == [1, 1, 1]  # the env pays c as it joins
    assert (row(joins.obs.values), row(joins.obs.mask)) == ([2, 2, 2], [1, 0, 1, 1, 1])

    assert (row(leave.reward), row(leave.terminated)) == ([1, 1, 1], [1, 0, 0])
    assert (row(leave.final.values), row(leave.final.alive)) == ([0, 3, 3], [0, 1, 1])
    assert (row(leave.obs.values), row(leave.obs.alive)) == ([0, 0, 3], [0, 0, 1])
    assert (row(leave.final.mask), row(leave.obs.mask)) == ([0, 1, 1, 1, 1], [0, 0, 0, 1, 1])

    assert [row(step.ended) for step in (joins, leave, ends)] == [False, False, True]
    assert (row(ends.reward), row(ends.terminated)) == ([1, 1, 1], [0, 0, 0])
    assert (row(ends.final.values), row(ends.final.alive)) == ([0, 0, 4], [0, 0, 1])
    for again, before in zip(ends.obs, first, strict=True):
        np.testing.assert_array_equal(again, before)


def test_untidy_ways_to_leave():
    # a vanishes unflagged, and b stays listed and observed after it terminates; then a returns.
    envs, _, (leave, lingers, _) = play(
        ("abc", "abc", "", ""),
        ("bc", "bc", "b", ""),
        ("abc", "abc", "b", ""),
        ("abc", "abc", "abc", ""),
    )
    assert envs.envs[0].given == ["abc", "c", "ac"]
    assert row(leave.terminated) == [1, 1, 0]
    assert (row(lingers.terminated), row(lingers.obs.alive)) == ([0, 0, 0], [1, 0, 1])


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([("", "", "", "")], "no agent is present"),
        ([("ab", "a", "", "")], "agent 'b': observation is missing"),
        ([("ab", "ab", "", ""), ("ab", "a", "", "")], "agent 'b': observation is missing"),
        ([("ab", "ab", "", ""), ("ax", "ax", "", "")], "agent 'x' is not one of the possible"),
    ],
)
def test_a_broken_team_is_named(frames, message):
    with pytest.raises(InputError, match=f"Env Scripted: {message}"):
        play(*frames)


@pytest.mark.parametrize("reward", [np.nan, -np.inf, 1e39, None, np.zeros(2)])
def test_a_bad_reward_names_env_and_agent(reward):
    envs = GymnasiumBatch(lambda: Counter(reward=reward))
    envs.reset(0)
    with pytest.raises(InputError, match="Env Counter: agent 'agent': reward"):
        envs.step(np.zeros((1, 2), np.float32))


def test_a_bad_observation_names_env_and_agent():
    envs = GymnasiumBatch(Counter, 2)
    envs.reset(0)
    envs.envs[1].count[:] = np.inf
    with pytest.raises(InputError, match="Env Counter: agent 'agent': observation holds inf"):
        envs.step(np.zeros((2, 2), np.float32))


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "simple"])
def test_a_nan_action_is_not_blamed_on_the_env(env_id):
    envs = make_envs(env_id)
    envs.reset(0)
    with pytest.raises(FloatingPointError, match="diverged"):
        envs.step(np.full((1, envs.team.action_size), np.nan, np.float32))


def test_a_factory_must_make_new_envs():
    env = Counter()
    with pytest.raises(InputError, match="a new env on each call"):
        GymnasiumBatch(lambda: env, 2)


def test_taxi_is_one_hot_and_carries_its_mask_in_the_info():
    envs, bare = make_envs("Taxi"), make_envs("Taxi").envs[0]
    obs = envs.reset(0)
    state, info = bare.reset(seed=envs.episode_seeds[0])
    assert np.flatnonzero(obs.values).tolist() == [state]
    assert row(obs.mask) == info["action_mask"].tolist()
