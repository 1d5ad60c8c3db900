"""Agents that do not learn."""

import pickle
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from commands import refusal, succeed
from guessing import HIDERS, LENGTH, Guessing
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import ONLINE
from resuming import TESTS, as_a_stranger, cut, outcome, train

import oarlock
from oarlock.cluster import job
from oarlock.config import files
from oarlock.config.building_envs import build_envs
from oarlock.config.checking import check, key_names
from oarlock.envs.codec import Codec
from oarlock.envs.inverse import action_rows, observations
from oarlock.runs.opponents import find_opponents
from oarlock.study.scores import random_score
from oarlock.study.study_file import read_study

FILE = Path(__file__).with_name("guessing.py")
FOLLOW = f"{FILE}:follow"
COMMON = {
    "env": {"id": f"{FILE}:Guessing", "copies": 3},
    "total_steps": 72,
    "threads": 1,
    "compile": False,  # which takes longer than these runs do
    "checkpoint": {"every": 36, "keep": 9},  # step 12 of each copy, which is in mid-episode
    "eval": {"every": 36, "episodes": 2},
}
WHERE_KNOWN = {"hidden": [8], "warmup_steps": 8, "batch_size": 8, "updates_per_step": 0.125}
WHERE_KNOWN |= {"rollout_steps": 6, "epochs": 1, "minibatches": 1}


def keys_of(algorithm, fixed=None, **more):
    keys = COMMON | {"algorithm": algorithm, "fixed": fixed}
    known = set(key_names(type(check(keys))))
    return files.merge(keys | {k: v for k, v in WHERE_KNOWN.items() if k in known}, more)


def envs_of(fixed, **env):
    config = check(keys_of("maddpg", fixed, env=env))
    whole = build_envs(config, 3, [])
    return whole, find_opponents(config, whole, []).wrap_envs(whole, config.env.common_reward)


def any_action(obs, rng):
    return rng.random(obs.mask.shape, np.float32) * obs.mask


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A run whose agents all learned, and have memory."""
    return train(tmp_path_factory.mktemp("original"), keys_of("ippo", recurrent=4))


def test_the_state_has_what_fixed_agents_do_and_would_do_after_a_time_limit():
    whole, envs = envs_of({HIDERS[0]: FOLLOW, HIDERS[1]: "random"}, kwargs={"whole": True})
    assert envs.team.names == ("seeker_0", "seeker_1")
    assert envs.team.state_size == envs.team.fixed_size == 2 * (3 + 3)
    obs, rng = envs.reset(0), np.random.default_rng(0)
    for count in range(1, 2 * LENGTH + 1):
        step = envs.step(any_action(obs, rng))
        done = np.eye(3)[[[env.last[name] for name in HIDERS] for env in whole.envs]]
        assert obs.state[:, 6:].tolist() == done.reshape(3, 6).tolist()
        # The script's action is its cue, which the seekers see too.
        assert step.final.state[:, 6:9].tolist() == step.final.values[:, :3].tolist()
        assert step.ended.all() == (count % LENGTH == 0)
        assert step.ended.all() or (step.final.state == step.obs.state).all()
        obs = step.obs


def test_a_common_reward_is_of_the_learners_and_a_script_sees_no_stack():
    whole, envs = envs_of({"Hider.*": FOLLOW}, common_reward="sum", frame_stack=2)
    obs, rng, total = envs.reset(0), np.random.default_rng(0), 0
    for count in range(LENGTH):
        step = envs.step(any_action(obs, rng))
        for env, reward, points in zip(whole.unwrapped.envs, step.reward, step.points, strict=True):
            found = [env.last.get(name) == env.last[HIDERS[0]] for name in envs.team.names]
            assert points.tolist() == found
            assert reward.tolist() == [sum(found)] * 2
        assert obs.state[:, -3:].any() == (count < 2)  # the second hider leaves
        obs, total = step.obs, total + step.reward.sum()
    assert total > 0


def test_a_frozen_memory_is_its_own_runs_through_time_limits(original):
    _, envs = envs_of({"Hider.*": original.path}, kwargs={"whole": True})
    obs, rng, agent = envs.reset(0), np.random.default_rng(0), oarlock.load(original).agent
    for count in range(2 * LENGTH):
        if count % LENGTH == 0:
            memory = agent.initial_state(3)
        seen = oarlock.envs.Observation(np.tile(obs.values, 2), None, np.tile(obs.mask, 2))
        action, _, memory = agent.act(seen, memory, explore=False)
        assert obs.state[:, 6:].tolist() == action[:, 6:].tolist()
        np.testing.assert_array_equal(envs.state_dict()["players"][0]["memory"], memory)
        obs = envs.step(any_action(obs, rng)).obs


@pytest.mark.parametrize("algorithm", sorted({*ONLINE} - {"crossq"}))
@pytest.mark.quick("maddpg", "mappo", "ppo", "qmix")
def test_each_algorithm_trains_the_others_alone(algorithm, tmp_path):
    lone = algorithm in ("ddpg", "td3", "a2c", "ppo", "dqn")
    fixed = {"Hider.*": FOLLOW} | ({"seeker_0": "random"} if lone else {})
    run = train(tmp_path, keys_of(algorithm, fixed, env={"common_reward": "sum"}))
    last, learners = run.metrics[-1], ["seeker_1"] if lone else ["seeker_0", "seeker_1"]
    assert last["updates"] > 0
    assert run.score == pytest.approx(np.mean([last[f"eval/return/{x}"] for x in learners]))
    assert last["eval/side/Hider.A"] == np.mean([last[f"eval/return/{x}"] for x in HIDERS])
    trained = next(line for line in run.metrics if "train/return" in line)
    assert trained["train/side/seeker"] == trained["train/return"]
    cues = oarlock.load(run, trust=True).agent.get_weights()["obs_normaliser.mean"]
    assert cues.shape == (3 * len(learners),)
    assert cues[-3:].sum() == pytest.approx(1)  # one-hot: no row of an absent learner was counted


def test_a_lone_central_critic_learns_what_a_random_opponent_did(tmp_path):
    fixed = {"seeker_1,Hider.*": "random"}
    keys = keys_of("maddpg", fixed, env={"kwargs": {"whole": True}, "copies": 10}, gamma=0)
    keys |= {"total_steps": 1000, "hidden": [32], "batch_size": 64, "updates_per_step": 0.5}
    run = train(tmp_path, keys | {"critic_lr": 0.01, "compile": "auto", "checkpoint": {"every": 0}})
    # One that did not see the hider's choice could not get under a half times a half.
    assert run.metrics[-1]["train/critic_loss"] < 0.05


@pytest.mark.parametrize("algorithm", ["qmix", "mappo"])
def test_a_run_needs_neither_the_original_nor_its_own_place(algorithm, original, tmp_path, caplog):
    source = shutil.copytree(original, tmp_path / "source")
    fixed = {HIDERS[0]: {"run": source, "sample": True}, HIDERS[1]: f"{FILE}:waver"}
    fixed |= {"seeker_1": "random"} if algorithm == "mappo" else {}
    run = train(tmp_path / "run", keys_of(algorithm, fixed, env={"common_reward": "mean"}))
    score = oarlock.evaluate(run, 4, trust=True)
    shutil.rmtree(source)
    moved, whole = cut(run.path, tmp_path / "moved", 36), outcome(run)
    shutil.rmtree(run)
    assert outcome(oarlock.resume(moved, progress=False)) == whole
    assert not caplog.text
    assert oarlock.evaluate(moved, 4, trust=True) == score
    assert "frames" in succeed(
        "video", moved, "--out", tmp_path / "a.gif", "--trust", "--episodes", 1
    )
    policy, env = oarlock.load(moved, trust=True), Guessing()
    obs = env.reset(0)[0]
    while env.agents:
        obs = env.step(policy.predict(obs, agents=env.agents))[0]
    if algorithm == "mappo":
        assert "left out" in succeed("export", moved, "--out", tmp_path / "models")
        assert {path.stem for path in (tmp_path / "models").iterdir()} == {"seeker_0"}


def test_a_workers_opponents_come_with_its_orders(original, tmp_path):
    source = shutil.copytree(original, tmp_path / "source")
    config = check(keys_of("iddpg", {HIDERS[0]: source, HIDERS[1]: "guessing.py:shun"}))
    with closing(build_envs(config, 1, [])) as envs:
        frozen = find_opponents(config, envs, [FILE.parent]).frozen
    spec = pickle.loads(pickle.dumps(job.prepare(config, [FILE.parent], frozen)[0]))
    shutil.rmtree(source)
    there = job.build_worker(check(spec.keys), np.random.SeedSequence(0), [], None, spec.frozen)
    here = job.build_worker(config, np.random.SeedSequence(0), [FILE.parent], None, frozen)
    states = [[x.obs.state for x in worker.collect(6)[0]] for worker in (here, there)]
    assert np.shape(states) == (2, 6, 3, 12)
    np.testing.assert_array_equal(*states)


def test_a_comparison_checks_the_learners_and_its_random_play_meets_the_same_opponent(tmp_path):
    words = ["compare", "qmix", "--task", "simple_tag", "--out", tmp_path, "--no-train"]
    assert "All is checked" in succeed(
        *words, "fixed.agent_0=random", "env.copies=1", "total_steps=20"
    )
    config = check(
        keys_of("iql", {"seeker_*": FOLLOW, HIDERS[0]: FOLLOW}, env={"kwargs": {"whole": True}})
    )
    assert random_score(config, [], 0, 2, tmp_path / "score.json")["team_return"] == -2 * LENGTH


def test_a_task_that_is_a_config_keeps_its_fixed_agents():
    chase = Path(__file__).parents[2] / "examples" / "chase.yaml"
    (task,) = read_study({"algorithms": ["iddpg"], "tasks": [str(chase)]}, {}, {}).tasks
    assert "fleeing_prey.py" in str(task.pairs["IDDPG"].keys["fixed"])


def test_code_among_the_opponents_needs_trust(tmp_path):
    common = {"env": {"id": "simple_tag"}, "total_steps": 2, "eval": {"episodes": 1}}
    common |= {"algorithm": "iddpg", "hidden": [4], "compile": False}
    (tmp_path / "mine.py").write_text("from oarlock.models import DDPGModel as Mine")
    model = {"model": f"{tmp_path}/mine.py:Mine"}
    theirs = train(tmp_path / "theirs", common | model)
    with as_a_stranger(), pytest.raises(oarlock.InputError, match=r"mine.py:Mine.*trust: true"):
        train(tmp_path / "a", common | {"fixed": {"agent_0": theirs}})
    train(tmp_path / "same", common | model | {"fixed": {"agent_0": theirs}})
    frozen = train(tmp_path / "a", common | {"fixed": {"agent_0": {"run": theirs, "trust": True}}})
    prey = f"{TESTS.parent}/examples/fleeing_prey.py:flee"
    scripted = train(tmp_path / "b", common | {"fixed": {"agent_0": prey}})
    for run, name in ((frozen, "mine.py:Mine"), (scripted, prey)):
        with as_a_stranger():
            assert name in refusal("eval", run.path)
            with pytest.raises(oarlock.InputError, match="trust=True"):
                oarlock.load(run)
    with pytest.raises(oarlock.InputError, match="agent_0 was fixed in that run"):
        train(tmp_path / "c", common | {"fixed": {"agent_0": scripted}})


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ({"hider.a_0": "random"}, r"no agent is 'hider.a_0'. Did you mean 'Hider.A_0'"),
        ({"*": "random"}, "nobody to learn.*seeker_0"),
        ({"Hider*": "random", HIDERS[1]: FOLLOW}, "Hider.A_1 twice"),
        ({HIDERS[0]: f"{FILE}:outside"}, r"gave Hider.A_0 the action 3, .* Discrete\(3\)"),
        ({HIDERS[0]: f"{FILE}:forbidden"}, "gave Hider.A_0 .* its mask"),
        ({HIDERS[0]: f"{FILE}:needy"}, "Hider.A_0.*'info'"),
        ({HIDERS[0]: f"{FILE}:folow"}, "Hider.A_0.*Did you mean 'follow'"),
        ({HIDERS[0]: str(FILE)}, "Hider.A_0.*function's name"),
        ({HIDERS[0]: "runs/nowhere"}, "Hider.A_0.*no run folder"),
        ({HIDERS[0]: {"run": "a", "best": True}}, "Hider.A_0 should be played by"),
        ("random", "each pattern of agents"),
    ],
)
def test_bad_input_names_the_agent_and_leaves_no_run(fixed, message, tmp_path):
    with pytest.raises(oarlock.InputError, match=message):
        train(tmp_path / "run", keys_of("iddpg") | {"fixed": fixed})
    assert not (tmp_path / "run").exists()


def test_other_spaces_and_a_scripts_own_fault_name_the_agent(original, tmp_path):
    keys = keys_of("iddpg", {HIDERS[1]: original}, env={"kwargs": {"choices": 4}})
    with pytest.raises(oarlock.InputError, match=r"A_1's action space is Discrete\(3\) there"):
        train(tmp_path, keys)
    with pytest.raises(KeyError, match=r"broken, as it played Hider\.A_0"):
        train(tmp_path, keys_of("iddpg", {HIDERS[0]: f"{FILE}:broken"}))


def test_patterns_keep_their_dots_stars_and_case(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("Fixed:\n  a.B_*: Random\n  a.b_*: runs/x\n  0: p.py:f\nfixed.C.d: random\n")
    changes = ["fixed.a.b_*=m.n:f", "FIXED.A.b_*=C:\\runs\\y", "fixed.0=null"]
    keys = files.merge(files.read(path), files.parse_overrides(changes))
    config = check(keys | {"algorithm": "maddpg", "env": {"id": "simple"}, "total_steps": 1})
    assert config.fixed == {
        "a.B_*": "random",
        "a.b_*": "m.n:f",
        "C.d": "random",
        "A.b_*": "C:\\runs\\y",
    }
    assert config.scripts() == ["m.n:f"]
    path.write_text(files.dump(config.model_dump()))
    assert check(files.read(path)) == config


LEAVES = st.sampled_from(
    [
        spaces.Discrete(4, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [0, 5]]),
        spaces.MultiBinary([2, 2]),
        spaces.Box(np.float32([2, -7, 3]), np.float32([5, 0, 3])),
        spaces.Box(-3, 9, (2,), np.int32),
        spaces.Box(0, 1, (), np.float64),
    ]
)
SPACES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, min_size=1, max_size=3).flatmap(
        lambda x: st.sampled_from([spaces.Tuple(x), spaces.Dict(dict(zip("zay", x, strict=False)))])
    ),
    max_leaves=4,
)


@settings(max_examples=40)
@given(SPACES, st.integers(0, 99))
def test_a_script_gets_and_gives_members_of_any_space(space, seed):
    space.seed(seed)
    codec, member = Codec({"a": (space, space)}, by_name=True), space.sample()
    (seen,) = observations(codec, 0, codec.encode({"a": member}).values, np.zeros((1, 0)))
    done = codec.decode(action_rows(codec._actions[0], [member]))["a"]
    for each in (seen, done):
        assert space.contains(each)
        np.testing.assert_allclose(*(spaces.flatten(space, x) for x in (each, member)), atol=1e-6)
    for wrong in (None, "left", np.nan, 99, [member] * 5):
        assert action_rows(codec._actions[0], [member, wrong]) is None
