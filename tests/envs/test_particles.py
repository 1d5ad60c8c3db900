"""The batched world against mpe2, from the same state under the same actions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ks_2samp

from oarlock.envs import make_envs
from oarlock.envs.particles import LIMITED_SIGHT, SCENARIOS, ParticleBatch
from oarlock.errors import InputError

RATIO = st.floats(0, 1)
CHASE = {
    "num_good": st.integers(1, 3),
    "num_adversaries": st.integers(1, 3),
    "num_obstacles": st.integers(0, 2),
}
OPTIONS = {
    "simple_spread": {
        "N": st.integers(1, 5),
        "local_ratio": RATIO,
        "terminate_on_success": st.booleans(),
    },
    "simple_adversary": {"N": st.integers(1, 4)},
    "simple_reference": {"local_ratio": RATIO},
    "simple_tag": {**CHASE, "terminate_on_success": st.booleans()},
    "simple_world_comm": {**CHASE, "num_food": st.integers(1, 3), "num_forests": st.integers(0, 3)},
}
SIGHT = {
    "num_agent_neighbors": st.none() | st.integers(1, 4),
    "num_landmark_neighbors": st.none() | st.integers(1, 4),
    "radius": st.none() | st.floats(0.2, 2),
    "knn_mode": st.sampled_from(["compact", "masked"]),
}


def goals_of(name, world):
    agents, landmarks = world.agents, world.landmarks
    if name == "simple_crypto":
        return [landmarks.index(agents[0].goal_a), int(agents[2].key.argmax())]
    if name in ("simple_adversary", "simple_push"):
        return [landmarks.index(agents[0].goal_a)]
    knowers = {"simple_speaker_listener": 1, "simple_reference": 2}.get(name, 0)
    return [landmarks.index(agent.goal_b) for agent in agents[:knowers]]


def copy_state(name, theirs, ours, copy):
    world = theirs.envs[copy].unwrapped.world
    ours.world.position[..., copy] = [entity.state.p_pos for entity in world.entities]
    ours.world.velocity[..., copy] = [agent.state.p_vel for agent in world.agents]
    ours.world.goal[:, copy] = goals_of(name, world)
    ours.world.measure()


def pair(name, copies, options):
    ours, theirs = (make_envs(name, copies, options, reference=flag) for flag in (False, True))
    assert isinstance(ours, ParticleBatch)
    assert not isinstance(theirs, ParticleBatch)
    return ours, theirs


def assert_same_step(mine, truth):
    np.testing.assert_allclose(mine.final.values, truth.final.values, atol=2e-5)
    np.testing.assert_allclose(mine.reward, truth.reward, atol=2e-5, rtol=1e-5)
    np.testing.assert_array_equal(mine.final.alive, truth.final.alive)
    np.testing.assert_array_equal(mine.terminated, truth.terminated)
    np.testing.assert_array_equal(mine.ended, truth.ended)
    assert mine.obs.values.dtype == mine.reward.dtype == np.float32


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("name", SCENARIOS)
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(data=st.data(), seed=st.integers(0, 2**32), max_cycles=st.integers(1, 8))
def test_steps_as_mpe2_does(name, continuous, data, seed, max_cycles):
    options = data.draw(st.fixed_dictionaries({}, optional=OPTIONS.get(name, {})))
    options |= {"continuous_actions": continuous, "max_cycles": max_cycles}
    steps_alike(name, options, seed)


@pytest.mark.parametrize("name", LIMITED_SIGHT)
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_sees_its_neighbours_as_in_mpe2(name, data, seed):
    options = data.draw(st.fixed_dictionaries(SIGHT, optional=OPTIONS.get(name, {})))
    steps_alike(name, options, seed, steps=2)


def test_a_crowd_steps_as_in_mpe2():
    options = {"N": 24, "num_agent_neighbors": 5, "num_landmark_neighbors": 3}
    steps_alike("simple_spread", options, seed=0, steps=2)


@pytest.mark.parametrize(
    "option",
    [{"num_agent_neighbors": 0}, {"num_landmark_neighbors": 1.5}, {"radius": 0}, {"knn_mode": "x"}],
)
def test_a_bad_limit_of_sight_is_refused(option):
    with pytest.raises(InputError, match=f"{next(iter(option))} must be"):
        make_envs("simple_spread", 1, option)


def steps_alike(name, options, seed, steps=8):
    # A crowded copy for collisions, an ordinary one, and one that reaches outside the arena.
    scales = (0.12, 1.0, 2.5)
    ours, theirs = pair(name, len(scales), options)
    assert ours.team == theirs.team
    assert ours.codec.to_json() == theirs.codec.to_json()

    rng = np.random.default_rng(seed)
    ours.reset(seed), theirs.reset(seed)
    for copy, scale in enumerate(scales):
        for entity in theirs.envs[copy].unwrapped.world.entities:
            entity.state.p_pos *= scale
            entity.state.p_vel = rng.normal(size=2) * entity.movable
        copy_state(name, theirs, ours, copy)

    for _ in range(steps):
        action = rng.uniform(-1.3, 1.3, (ours.copies, ours.team.action_size)).astype(np.float32)
        if rng.random() < 0.2:
            action[0] = -1  # silence, which simple_crypto treats apart
        mine, truth = ours.step(action), theirs.step(action)
        assert_same_step(mine, truth)
        going = ~truth.ended
        np.testing.assert_allclose(mine.obs.values[going], truth.obs.values[going], atol=2e-5)
        for copy in np.flatnonzero(truth.ended):
            copy_state(name, theirs, ours, copy)


def test_only_the_copy_that_succeeds_terminates():
    ours, theirs = pair("simple_spread", 2, {"terminate_on_success": True})
    ours.reset(0), theirs.reset(0)
    world = theirs.envs[1].unwrapped.world
    for agent, landmark in zip(world.agents, world.landmarks, strict=True):
        agent.state.p_pos = landmark.state.p_pos + 0.05
    for copy in range(2):
        copy_state("simple_spread", theirs, ours, copy)
    action = np.zeros((2, 15), np.float32)
    mine = ours.step(action)
    assert_same_step(mine, theirs.step(action))
    assert mine.ended.tolist() == [False, True]
    assert mine.obs.alive is None


@pytest.mark.parametrize("name", SCENARIOS)
def test_episodes_start_as_in_mpe2(name):
    ours, theirs = make_envs(name, 2000, {"max_cycles": 1}), make_envs(name, reference=True)
    truth = np.concatenate([theirs.reset(seed).values for seed in range(300)])
    first = ours.reset(0).values
    action = np.random.default_rng(0).random((2000, ours.team.action_size), np.float32)
    later = ours.step(action).obs.values
    for mine in (first, later):
        assert ks_2samp(mine, truth, axis=0, method="asymp").statistic.max() < 0.13
    # Observations hide where landmarks lie, so their range is checked directly.
    landmarks = np.abs(ours.world.position[len(ours.team) :]).max()
    assert landmarks == pytest.approx(
        0.9 if name in ("simple_tag", "simple_world_comm") else 1, 0.01
    )


def test_the_seed_decides_every_episode_and_returned_arrays_stay_put():
    def play(seed):
        envs = make_envs("simple_spread", 4, {"max_cycles": 2})
        seen = [envs.reset(seed).values]
        kept = [seen[0].copy()]
        for _ in range(5):
            seen.append(envs.step(np.eye(4, 15, dtype=np.float32)).obs.values)
            kept.append(seen[-1].copy())
        np.testing.assert_array_equal(seen, kept)
        return np.array(seen)

    np.testing.assert_array_equal(play(0), play(0))
    assert not np.isin(play(0)[..., 2], play(1)[..., 2]).any()
