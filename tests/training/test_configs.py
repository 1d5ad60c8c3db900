"""Configs: what they mean, and what is refused."""

import re
from pathlib import Path

import pytest
from compiler_tools import only_compiled

import oarlock
from oarlock.cli.configs import list_configs
from oarlock.config import files
from oarlock.config.checking import check

ROOT = Path(__file__).parents[2]
BASE = {"algorithm": "ddpg", "env": {"id": "Pendulum-v1"}, "total_steps": 1000}
SMALL_PONG = {"id": "pong", "kwargs": {"frame_size": 42}}
MODELS = ROOT / "tests" / "plain_models.py"


def config(*overrides):
    return check(files.merge(BASE, files.parse_overrides(overrides)))


def test_overrides_are_yaml_and_keep_their_neighbours():
    checked = config(
        "total_steps=1e6", "env.copies=4", "hidden=[8, 9]", "noise={kind: ou}", "tau=5E-4"
    )
    assert (checked.total_steps, checked.env.copies, checked.env.id) == (10**6, 4, "Pendulum-v1")
    assert (checked.hidden, checked.noise.kind, checked.tau) == ([8, 9], "ou", 0.0005)


@pytest.mark.parametrize(
    ("text", "at_250"),
    [
        ("0.5", 0.5),
        ("{start: 1, end: 0}", 0.75),
        ("{start: 1, end: 0, steps: 500}", 0.5),
        ("[[200, 1], [300, 2]]", 1.5),
    ],
)
def test_each_form_of_schedule(text, at_250):
    checked = config(f"actor_lr={text}")
    assert checked.schedule(checked.actor_lr)(250) == at_250


@pytest.mark.parametrize(
    ("overrides", "cores", "threads"),
    [((), 8, 1), (("hidden=[256,256]", "batch_size=256"), 8, 4), (("hidden=[999,999]",), 3, 3)],
)
def test_the_default_count_of_threads_follows_from_the_sizes(overrides, cores, threads):
    assert config(*overrides).default_threads(cores) == threads


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"gama": 0.9}, "Unknown key 'gama'. Did you mean 'gamma'"),
        ({"evl.every": 5}, "Did you mean 'eval.every'"),
        ({"prioritized": True}, "Did you mean 'replay.prioritised'"),
        ({"n_step": 3}, "Did you mean 'replay.n_step'"),
        ({"gamma": 1.5}, "gamma=1.5: should be less than or equal to 1"),
        ({"gamma": float("nan")}, "gamma=nan"),
        ({"total_steps": True}, "total_steps=True: should be a number"),
        ({"total_steps": 10.5}, "total_steps=10.5: should be a valid integer"),
        ({"env.copies": 0}, "env.copies=0"),
        ({"hidden": [8, 0]}, "hidden.1=0"),
        ({"actor_lr": -1}, "actor_lr=-1: should be finite and not negative"),
        ({"actor_lr": {"start": 1, "ned": 0}}, "has no key 'ned'. Did you mean 'end'"),
        ({"actor_lr": [[5, 1], [5, 2]]}, "steps that increase"),
        ({"replay.beta": {"start": 0, "end": 2}}, "beta should be at most 1"),
        ({"noise.kind": "pink"}, "should be 'gaussian' or 'ou'"),
        ({"env": "Pendulum-v1"}, r"env is a group of keys \(env.id"),
        ({"algorithm": "madpg"}, "Did you mean 'maddpg'"),
        ({"algorithm": "json:loads"}, "not a subclass of oarlock.config.Config"),
        ({"env.id": "Pendlum-v1"}, "Did you mean 'Pendulum-v1'"),
        ({"env.id": "simple_spread"}, "ddpg trains one agent.*Use iddpg or maddpg"),
        ({"env.kwargs.g": object()}, "can store only numbers"),
        ({"device": "gpu:99"}, "device=gpu:99 is not available"),
        (
            {"model": f"{MODELS}:PlainModel", "env.id": "CartPole-v1"},
            "'agent' has discrete actions",
        ),
        ({"model": f"{MODELS}:PlainModel", "model_kwargs.depth": 3}, "cannot be called with"),
        ({"model": f"{MODELS}:TwinModel"}, "should give one tensor"),
        ({"model": f"{MODELS}:PlainModel", "algorithm": "td3"}, "needs a model with Q1"),
        ({"algorithm": "a2c", "entropy_bonus": -0.01}, "it is a bonus.*PARL's entropy_coeff"),
        ({"algorithm": "a2c", "entropy_bonus": [[0, 0.1], [9, -1]]}, "it is a bonus"),
        ({"algorithm": "a2c", "env.id": "simple_spread"}, "a2c trains one agent"),
        ({"algorithm": "a2c", "convolutions": [[8, 3, 1]]}, "convolutions need uint8 images"),
        ({"algorithm": "a2c", "model": f"{MODELS}:PolicyValueModel"}, "has Box actions"),
        (
            {"algorithm": "a2c", "model": f"{MODELS}:FramesModel", "env": SMALL_PONG},
            r"does not fit a batch of observations shaped \[2, 4, 42, 42\]",
        ),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_behind(tmp_path, overrides, message):
    with pytest.raises(oarlock.InputError, match=message):
        oarlock.train(BASE, overrides, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "should hold keys and values"),
        ("algorithm: ddpg\nseed: 1\nseed: 2\n", "line 3: seed is repeated"),
        ("algorithm: ddpg\ntotal_steps: 5\n", "'env.id' is missing"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(oarlock.InputError, match=message):
        oarlock.train(tmp_path / "bad.yaml")


@pytest.mark.parametrize("name", files.shipped())
@pytest.mark.quick(
    "*-cartpole",
    "*-pendulum",
    "*-spread",
    "*-tag",
    "*-foraging",
    "ppo-connect-four",
    "ppo-leduc",
)
def test_each_shipped_config_trains(name, tmp_path):
    keys = files.read(files.find(name))
    small = {"total_steps": 40, "env.copies": 2, "log.every": 0, "checkpoint.every": 0}
    small["eval"] = {"every": 0, "episodes": 1, "max_steps": 30}
    if hasattr(check(keys), "warmup_steps"):
        small |= {"warmup_steps": 20, "updates_per_step": 0.2}
    small |= {"centring_steps": 2, "rollout_steps": 4} if "centring_steps" in keys else {}
    small |= {"env.kwargs.N": 7} if name == "maddpg-swarm" else {}  # mpe2 is slow with 100
    try:
        with only_compiled():
            run = oarlock.train(name, small, out=tmp_path, progress=False)
    except oarlock.InputError as error:
        if "extra: pip install" not in str(error):
            raise
        pytest.skip(str(error))
    assert run.metrics[-1]["updates"] > 0


def test_each_listed_config_is_among_the_results(capsys):
    list_configs()
    listed = {line.split()[0] for line in capsys.readouterr().out.splitlines()}
    results = (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    assert listed - set(re.findall(r"`([\w-]+)[` ]", results)) == set()
    assert listed == files.shipped().keys()


def test_a_plain_convolutional_model_trains_on_atari(tmp_path):
    keys = {"algorithm": "a2c", "env.id": "pong", "model": f"{MODELS}:FramesModel"}
    keys |= {"total_steps": 32, "eval": {"every": 0, "episodes": 1, "max_steps": 5}}
    assert oarlock.train(keys, out=tmp_path, progress=False).metrics[-1]["updates"] == 2
