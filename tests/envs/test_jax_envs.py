"""Each adapter against its package's own loop, from the same keys and actions."""

import warnings

import numpy as np
import pytest
from resuming import cut, outcome, train

import oarlock
from oarlock import InputError
from oarlock.envs import make_envs
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.joint_policy import at_random


def episodes_of(envs, steps, copy=1):
    """For each episode of one copy that ended: its key, and (obs, action, step) for each step."""
    import jax

    from oarlock.envs.batched.jax_batch import copy_keys

    act, obs, episodes = at_random(envs.team, 0), envs.reset(3), [[]]
    for _ in range(steps):
        action = act(mask_absent(envs.team, obs))
        step = envs.step(action)
        episodes[-1].append((obs, envs.codec.decode(action[copy]), step))
        episodes += [[]] * int(step.ended[copy])
        obs = step.obs
    assert len(episodes) > 2
    for index, played in enumerate(episodes[:-1]):
        key = jax.random.fold_in(copy_keys(3, envs.copies)[copy], index)
        yield [jax.random.fold_in(key, at) for at in range(len(played) + 1)], played


def close(ours, theirs):
    np.testing.assert_allclose(ours, np.ravel(theirs), rtol=1e-4, atol=1e-4)


def test_gymnax():
    envs = make_envs("gymnax:CartPole-v1", 3, {"max_steps_in_episode": 16, "gravity": 12})
    import gymnax
    import jax

    env, params = gymnax.make("CartPole-v1")
    params, ends = params.replace(max_steps_in_episode=16, gravity=12.0), set()
    for keys, played in episodes_of(envs, 150):
        seen, state = env.reset(keys[0], params)
        for key, (obs, action, step) in zip(keys[1:], played, strict=True):
            close(obs.values[1], seen)
            seen, state, reward, terminated, truncated, info = env.step(key, state, action, params)
            close(step.final.values[1], info["final_observation"])
            outcome = step.reward[1, 0], step.terminated[1, 0], step.ended[1]
            assert outcome == jax.device_get((reward, terminated, terminated | truncated))
        ends.add(bool(terminated))
    assert ends == {True, False}


@pytest.mark.parametrize(
    ("name", "options", "steps"),
    [
        (
            "HeuristicEnemySMAX",
            {"num_allies": 2, "num_enemies": 1, "map_width": 16, "max_steps": 13},
            150,
        ),
        ("overcooked", {"max_steps": 60}, 130),
        ("hanabi", {"num_colors": 2, "hand_size": 2}, 60),
    ],
)
@pytest.mark.quick("HeuristicEnemySMAX-*")
def test_jaxmarl(name, options, steps):
    is_battle = name.endswith("SMAX")
    envs = make_envs(f"jaxmarl:{name}", 2, options, state=is_battle)
    import jax
    import jaxmarl

    with warnings.catch_warnings(action="ignore"):
        env = jaxmarl.make(name, **options)
    if name == "overcooked":
        envs.set_attributes({"shaping": 0.5})
    begin, advance, team, ends = jax.jit(env.reset), jax.jit(env.step_env), envs.team, set()

    def check(obs, seen, state, absent):
        for agent, own, columns in zip(
            team.names, team.obs_slices, team.action_slices, strict=True
        ):
            close(obs.values[1, own], np.asarray(seen[agent]) * (agent not in absent))
            if name != "overcooked" and agent not in absent:
                masks = env.get_avail_actions(state) if is_battle else env.get_legal_moves(state)
                close(obs.mask[1, columns], masks[agent])
        if is_battle:
            close(obs.state[1], seen["world_state"])

    for keys, played in episodes_of(envs, steps):
        (seen, state), gone = begin(keys[0]), set()
        for key, (obs, action, step) in zip(keys[1:], played, strict=True):
            check(obs, seen, state, gone)
            seen, state, rewards, dones, info = advance(key, state, action)
            rewards, dones, info = jax.device_get((rewards, dones, info))
            assert step.ended[1] == dones["__all__"]
            paid = np.array([rewards[agent] for agent in team.names])
            close(step.points[1], paid)
            if name == "overcooked":
                paid = paid + 0.5 * np.array([info["shaped_reward"][x] for x in team.names])
            close(step.reward[1], paid)
            done = {agent for agent in team.names if dones[agent] and name != "overcooked"}
            assert step.terminated[1].tolist() == [x in done - gone for x in team.names]
            check(step.final, seen, state, gone := done)
        ends.add(len(gone) == len(team))
    assert ends == ({True, False} if is_battle else {name == "hanabi"})


def test_a_battle_is_won_when_only_the_enemy_has_fallen():
    make_envs("jaxmarl:HeuristicEnemySMAX")
    import jax

    from oarlock.envs.batched.jax_batch import Outcome
    from oarlock.envs.batched.jaxmarl import make_jaxmarl

    env = make_jaxmarl("HeuristicEnemySMAX", {"num_allies": 2, "num_enemies": 1})
    state = jax.eval_shape(env.reset, jax.random.PRNGKey(0))[0]
    for alive, terminated, success in [
        ([1, 0, 0], [True, True], True),
        ([0, 0, 0], [True, True], False),
        ([1, 0, 1], [False, True], False),
    ]:
        alive = np.array(alive, bool)
        now = state.replace(state=state.state.replace(unit_alive=alive))
        outcome = env.completed(Outcome(0, ~alive[:2], True, {}), now)
        assert (outcome.terminated.tolist(), outcome.success) == (terminated, success)


def test_a_run_resumes_bit_for_bit(tmp_path):
    keys = {"algorithm": "ppo", "env": {"id": "gymnax:CartPole-v1", "copies": 4}}
    keys |= {"total_steps": 512, "eval.episodes": 4, "rollout_steps": 32, "checkpoint.every": 256}
    run = train(tmp_path / "whole", keys)
    again = oarlock.resume(cut(run.path, tmp_path / "again", 256), progress=False)
    assert outcome(again) == outcome(run) and run.metrics[-1]["episodes"] > 10


def test_what_a_jax_env_cannot_take_is_refused():
    with pytest.raises(InputError, match="no global state"):
        make_envs("gymnax:CartPole-v1", state=True)
    with pytest.raises(InputError, match="cannot set 'gravity'"):
        make_envs("gymnax:CartPole-v1").set_attributes({"gravity": 1})


def test_vmas():
    vmas = pytest.importorskip("vmas")
    import torch

    options = {"max_steps": 12, "n_agents": 4}
    envs, other = (make_envs("vmas:dropout", 16, options) for _ in range(2))
    env = vmas.make_env("dropout", 16, terminated_truncated=True, **options)
    act, obs, seen, lengths = at_random(envs.team, 0), envs.reset(4), env.reset(seed=4), set()
    for _ in range(30):
        close(obs.values.ravel(), np.hstack(seen))
        other.reset(9)
        step = envs.step(action := act(obs))
        parts = [torch.tensor(action[:, own]) for own in envs.team.action_slices]
        seen, rewards, terminated, truncated, _ = env.step(parts)
        close(step.reward.ravel(), np.stack(rewards, 1))
        close(step.final.values.ravel(), np.hstack(seen) * ~terminated.numpy()[:, None])
        assert step.terminated[:, 0].tolist() == terminated.tolist()
        assert step.ended.tolist() == (terminated | truncated).tolist()
        lengths |= set(env.steps[step.ended].tolist())
        for copy in [None] if step.ended.all() else np.flatnonzero(step.ended).tolist():
            seen = env.reset() if copy is None else env.reset_at(copy)
        obs = step.obs
    assert len(lengths) > 1


@pytest.mark.parametrize(
    ("env_id", "options", "message"),
    [
        ("jaxmarl:HeuristicEnemySMAX", {"map_name": "2s3x"}, "Did you mean '2s3z'"),
        ("jaxmarl:HeuristicEnemySMAX", {"mapname": "2s3z"}, "Did you mean 'map_name'"),
        ("jaxmarl:overcooked", {"layout": "cramped"}, "Did you mean 'cramped_room'"),
        ("jaxmarl:overcoked", {}, "Did you mean 'overcooked'"),
        ("gymnax:Cartpole-v1", {}, "Did you mean 'CartPole-v1'"),
        ("gymnax:CartPole-v1", {"gravty": 1}, "Did you mean 'gravity'"),
    ],
)
def test_a_misspelt_name_is_refused_with_a_hint(env_id, options, message):
    with pytest.raises(oarlock.InputError, match=message):
        make_envs(env_id, 1, options)
