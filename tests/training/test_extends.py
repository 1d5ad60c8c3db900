"""Configs that extend others, and `oarlock config`."""

import shutil
from pathlib import Path

import pytest
from commands import command, refusal, succeed

import oarlock
from oarlock.config import files
from oarlock.config.composing import overridden
from oarlock.imports import import_attribute
from oarlock.runs.sources import read_source
from oarlock.study.study_file import read_study
from oarlock.study.sweep import grid_jobs
from oarlock.training.defaults import with_every_default
from oarlock.training.validating import validated

TESTS = Path(__file__).parents[1]
BASE = """\
algorithm: ddpg
env: {id: Pendulum-v1, kwargs: {g: 9}, wrappers: {id: a:A, kwargs: {size: 1}}}
total_steps: 1000
hidden: [8, 9]
actor_lr: {start: 0.5, end: 0.1, steps: 10}
critic_lr: {start: 0.5, end: 0.1, steps: 10}
noise: {kind: ou, sigma: 0.3}
replay: {n_step: 3}
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def resolved(config, **overrides):
    return validated(read_source(config), overrides)


def test_groups_merge_and_lists_and_schedules_are_replaced():
    write("lab/base.yaml", BASE)
    write("lab/mid/base.yaml", "Extends: ../base.yaml\nhidden: [4]\nnoise: {sigma: 0.4}\nseed: 1")
    text = "extends: mid/base.yaml\nactor_lr: {start: 1, end: 0}\ncritic_lr.end: 0.2\nreplay: {}\n"
    config = resolved(write("lab/child.yaml", text + "env: {wrappers: {id: b:B}}"), seed=2)
    assert (config.hidden, config.noise.kind, config.noise.sigma) == ([4], "ou", 0.4)
    assert config.actor_lr == {"start": 1, "end": 0}
    assert config.critic_lr == {"start": 0.5, "end": 0.2, "steps": 10}
    assert (config.replay.n_step, config.seed, config.env.kwargs) == (1, 2, {"g": 9})
    assert config.env.model_dump()["wrappers"] == [{"id": "b:B", "kwargs": {}}]
    assert resolved({"extends": Path("lab/child.yaml"), "seed": 2}) == config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: a.yaml", "a.yaml, line 1: extends makes a loop: a.yaml -> a.yaml"),
        ("extends: b.yaml", "b.yaml, line 2: extends makes a loop: a.yaml -> b.yaml -> a.yaml"),
        ("extends: typo", "line 1: extends: There is no .* in lab. Did you mean 'typo.yaml'"),
        ("extends: maddpg-sprad", "Did you mean 'maddpg-spread'"),
        ("extends: ~no-such-user/a.yaml", "There is no config or file"),
        ("extends: [a, b]", "extends takes one shipped name or file"),
        ("extends: typo.yaml\nalgorithm: ppo", "typo.yaml, line 2: Unknown key 'gama'"),
        ("extends: ddpg-pendulum\n\ngamma: 2", "a.yaml, line 3: gamma=2"),
    ],
)
def test_a_fault_is_named_with_the_file_that_has_it(text, message):
    write("lab/b.yaml", "seed: 1\nextends: ./a.yaml")
    write("lab/typo.yaml", "extends: ddpg-pendulum\ngama: 1")
    with pytest.raises(oarlock.InputError, match=message):
        resolved(write("lab/a.yaml", text))


def test_another_algorithm_goes_without_the_keys_that_it_lacks_and_says_so():
    source = read_source({"extends": "maddpg-spread", "algorithm": "mappo"})
    config = validated(source, {})
    assert (config.gamma, config.share_actor, config.env.copies) == (0.8, True, 200)
    assert "mappo goes without them: tau, actor_lr, critic_lr, " in source.notes[0]
    assert resolved({"extends": "a2c-cartpole", "algorithm": "dqn"}).epsilon is None
    assert resolved({"extends": "a2c-cartpole", "algorithm": "ppo"}).epsilon == 0.04
    assert not read_source({"extends": "maddpg-spread", "algorithm": "MATD3"}).notes
    stored = files.dump(resolved("mappo-spread").model_dump())
    assert resolved({"extends": write("run.yaml", stored), "algorithm": "maddpg"}).hidden == [
        64,
        64,
    ]
    with pytest.raises(oarlock.InputError, match="Unknown key 'tau'"):
        resolved({"extends": "maddpg-spread", "algorithm": "mappo", "tau": 1})


def test_another_env_keeps_the_parents_options_with_a_warning_until_they_are_settled():
    def child(**more):
        source = read_source({"extends": "maddpg-spread", "env.id": "simple_tag", **more})
        return source.keys["env"]["kwargs"], " ".join(source.notes)

    kwargs, note = child()
    assert kwargs == {"continuous_actions": True}
    assert "written for simple_spread: env.kwargs.continuous_actions" in note
    assert child(**{"env.kwargs.continuous_actions": True}) == (kwargs, "")
    assert child(**{"env.kwargs": {}, "env.kwargs.num_good": 2}) == ({"num_good": 2}, "")
    assert "kwargs" not in read_source({"extends": "maddpg-spread"}, other_env=True).keys["env"]


@pytest.mark.parametrize("spec", ["namesake.py:WHERE", "namesake:WHERE"])
def test_code_and_runs_are_found_beside_the_file_that_names_them(spec):
    for folder in ("parent", "child", "."):
        write(f"{folder}/namesake.py", f"WHERE = {folder!r}")
        Path(folder, "first").mkdir()
    write("parent/base.yaml", f"{BASE}model: {spec}\ninit.policy: first")
    source = read_source(write("child/my.yaml", f"extends: ../parent/base.yaml\nenv.id: {spec}"))
    config = validated(source, {})
    assert import_attribute(config.model, source.search) == "parent"
    assert import_attribute(config.env.id, source.search) == "child"
    assert Path(config.init.policy) == Path("parent/first").resolve()
    (task,) = read_study({"algorithms": ["sac"], "tasks": ["child/my.yaml"]}, {}, {}).tasks
    pair = task.pairs["SAC"]
    assert import_attribute(pair.keys["env"]["id"], pair.search) == "child"


def test_a_run_stands_alone_when_its_parents_are_gone_and_can_be_one():
    base = "algorithm: a2c\nenv.id: own_probes.py:Constant\ncompile: false\neval.episodes: 1"
    write("parent/base.yaml", base)
    shutil.copy(TESTS / "probe_envs.py", "parent/own_probes.py")
    child = write("child/my.yaml", "extends: ../parent/base.yaml\ntotal_steps: 4")
    assert "own_probes.py:Constant" in succeed("check", child, "--seconds", 0.01)
    (job,) = grid_jobs([child], {}, [], [0], Path("runs"))
    succeed(*job.arguments)
    for path in (child, "parent/base.yaml"):
        Path(path).unlink()
    assert oarlock.resume(job.folder, {"total_steps": 6}, progress=False).metrics[-1]["step"] == 6
    source = read_source({"extends": job.folder / "config.yaml", "seed": 5})
    assert Path("parent").resolve() in source.search
    assert (validated(source, {}).total_steps, source.given) == (6, {"seed"})


def test_no_shipped_config_warns_and_each_reads_the_same_both_ways():
    for name, path in files.shipped().items():
        source = read_source(name)
        assert (source.keys, source.given, source.notes) == (files.read(path), set(), ())


def test_the_command_shows_each_value_with_its_origin_and_meaning_as_a_config():
    write(
        "my.yaml",
        "extends: maddpg-spread\nhidden: [32, 32]\nenv.kwargs: {N: 4}\neval.sides: {'a, #b': '*'}",
    )
    result = command("config", "my.yaml", "--seed", 3, "actor_lr.end=1e-4")
    assert (result.status, result.errors) == (0, "")
    lines = {line.split(":")[0]: " ".join(line.split()) for line in result.out.splitlines()}
    assert lines["seed"].startswith("seed: 3 # command line")
    assert lines["hidden"].startswith("hidden: [32, 32] # my.yaml, line 2")
    assert lines["gamma"].startswith("gamma: 0.8 # maddpg-spread, line 9")
    assert "# maddpg-spread, line 11 + command line" in lines["actor_lr"]
    assert lines["eval.every"].startswith("eval.every: 70000 # by rule")
    assert lines["noise.kind"].startswith("noise.kind: gaussian # default")
    typed = {"seed": 3, "actor_lr.end": 1e-4}
    wanted = with_every_default(overridden(read_source("my.yaml"), typed))[0]
    assert resolved(write("copy.yaml", result.out)) == wanted
    assert not command("config", "copy.yaml").errors
    assert "extends cannot be an override" in refusal("config", "my.yaml", "extends=a2c-pong")
