"""The two example tasks: their rules, and that they are hard for chance and easy for skill."""

from pathlib import Path

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

from oarlock.envs import make_envs
from oarlock.imports import import_attribute

EXAMPLES = [Path(__file__).parents[2] / "examples"]
Pursuit = import_attribute("pursuit_env.py:Pursuit", EXAMPLES)
flee = import_attribute("pursuit_env.py:flee", EXAMPLES)


def placed(position, heading):
    env = Pursuit()
    env.reset(seed=0)
    env.position, env.heading = np.array(position, complex), np.array(heading, float)
    return env


def steer(env, *steering):
    return env.step({a: np.float32([s]) for a, s in zip(env.agents, steering, strict=True)})


def test_pursuit_keeps_to_the_pettingzoo_api():
    parallel_api_test(Pursuit(), num_cycles=120)
    team = make_envs("pursuit_env.py:Pursuit", search=EXAMPLES).team
    assert (team.names, team.obs_sizes) == (("pursuer_0", "pursuer_1", "evader"), (5, 5, 5))


def test_pursuit_step_by_hand():
    # After the step: pursuer_0 at the origin, pursuer_1 at (3, -4), the evader at (3, 0).
    env = placed([-0.4, 2.6 - 4j, 3 - 0.2j], [0, 0, np.pi / 2])
    obs, rewards, _, _, infos = steer(env, 0, 0, 0)
    to_mate = np.arctan2(-4, 3) / np.pi
    np.testing.assert_allclose(obs["pursuer_0"], [np.log(4), 0, np.log(6), to_mate, 0.5], atol=1e-6)
    np.testing.assert_allclose(np.abs(obs["evader"]), [np.log(4), 0.5, np.log(5), 1, np.log(6)])
    expected = [0.05 - 0.1 * np.log(4), -0.1 * np.log(5), 0.05 * np.log(20)]
    assert list(rewards.values()) == pytest.approx(expected)
    assert [*env.distances(), infos["pursuer_1"]["distance"]] == pytest.approx([3, 4, 4])


def test_full_lock_follows_a_circle_of_the_turning_radius():
    env = placed([0, 0, 0], [0, 0, 0])
    for _ in range(7):
        steer(env, 1, -1, 1)
        assert np.abs(env.position - [0.3j, -0.3j, 0.3j]) == pytest.approx(0.3)


def mean_distance(pursue, evade):
    env, distances = Pursuit(), []
    for seed in range(8):
        obs, _ = env.reset(seed=seed)
        while env.agents:
            actions = {agent: pursue(obs[agent]) for agent in env.agents[:2]}
            obs, *_ = env.step({**actions, "evader": evade(obs["evader"])})
            distances.append(env.distances())
    assert len(distances) == 800
    return np.mean(distances)


def test_fleeing_escapes_chance_and_not_skill():
    rng = np.random.default_rng(0)

    def wander(_):
        return rng.uniform(-1, 1, 1)

    escaped = mean_distance(wander, flee)
    assert escaped > 1.5 * mean_distance(wander, lambda _: [1.0])
    assert mean_distance(lambda obs: obs[1:2] * 2.4, flee) < 0.2 * escaped


def first_episodes(policy, copies=1000):
    """The returns [copies, 2] of each copy's first episode, and whether it terminated."""
    envs = make_envs("tennis_env.py:Tennis", copies, search=EXAMPLES)
    obs, playing = envs.reset(0), np.ones(copies, bool)
    returns, terminated = np.zeros((copies, 2)), np.zeros(copies, bool)
    while playing.any():
        step = envs.step(policy(obs.values.reshape(copies, 2, 3, 8)[:, :, -1]).reshape(copies, 4))
        returns += step.reward * playing[:, None]
        terminated |= step.terminated[:, 0] & playing
        obs, playing = step.obs, playing & ~step.ended
    return returns, terminated


def test_idle_and_random_rackets_score_little_but_something():
    rng = np.random.default_rng(0)
    for policy in (lambda f: 0 * f[..., :2], lambda f: rng.uniform(-1, 1, f[..., :2].shape)):
        returns, terminated = first_episodes(policy)
        assert returns.max(axis=1).mean() < 0.04
        assert (returns.max(axis=1) > 0.05).mean() > 0.1
        assert terminated.mean() > 0.99
        # Each rally pays 0.1 a crossing, and ends in one fault.
        np.testing.assert_allclose((returns[terminated].sum(axis=1) + 0.06) % 0.1, 0.05, atol=1e-6)


def test_a_scripted_racket_rallies_until_the_time_limit():
    def follow(frame):
        x, ball_x, ball_vx = frame[..., 0], frame[..., 4], frame[..., 6]
        target = np.where(ball_x < 0, ball_x + 0.1 * ball_vx, -0.6)
        return np.stack([8 * (target - x), 0 * x], axis=-1)

    returns, terminated = first_episodes(follow, copies=100)
    assert returns.max(axis=1).mean() > 1
    assert terminated.mean() < 0.2


def test_tennis_stacks_frames_and_mirrors_the_court():
    envs = make_envs("tennis_env.py:Tennis", 3, {"max_steps": 2}, search=EXAMPLES)
    first = envs.reset(0).values.reshape(3, 2, 3, 8)
    np.testing.assert_array_equal(first[:, 0, :, 4], -first[:, 1, :, 4])
    jump = np.tile(np.float32([0, 1]), (3, 2))
    second = envs.step(jump).obs.values.reshape(3, 2, 3, 8)
    np.testing.assert_array_equal(second[:, :, :2], first[:, :, 1:])
    np.testing.assert_allclose(second[:, :, 2, 1], 1.2 * 0.08)
    last = envs.step(jump)
    assert last.ended.all()
    assert not last.terminated.any()
    np.testing.assert_array_equal(last.final.values.reshape(3, 2, 3, 8)[:, :, 1], second[:, :, 2])
