"""From ids and import strings to envs, and the refusals on the way."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest
from mpe2.all_modules import mpe_environments

from oarlock.envs import GymnasiumBatch, PettingZooBatch, make_envs, mpe
from oarlock.envs.make import names_outside_code
from oarlock.envs.options import say_once
from oarlock.errors import InputError
from oarlock.imports import import_attribute

USER_ENVS = """
import gymnasium
import numpy as np
from oarlock.envs import ActionShape, EnvBatch, Observation, Step, Team

gymnasium.registry.pop("Mine-v0", None)
gymnasium.register("Mine-v0", "gymnasium.envs.classic_control:PendulumEnv")

def pendulum(gravity: float = 10.0):
    return gymnasium.make("Pendulum-v1", g=gravity)

def needy(size):
    return size

class Batch(EnvBatch):
    team = Team(("a", "b"), (1, 1), (ActionShape(1),) * 2)

    def __init__(self, copies, reward=((0, 0),), gain=1):
        self.copies, self.reward, self.gain = copies, reward, gain

    def reset(self, seed):
        self.values = np.zeros((self.copies, 2))
        return Observation(self.values)

    def step(self, action):
        self.values[:, 1] += self.gain
        obs, never = Observation(self.values), np.zeros((self.copies, 2), bool)
        return Step(obs, self.reward, never, never[:, 0], obs)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "envs.py").write_text(USER_ENVS)
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__")):
            del sys.modules[name]


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("key", mpe_environments)
def test_every_mpe_scenario_runs_on_mpe2(key, continuous):
    options = {"continuous_actions": continuous, "max_cycles": 1}
    envs = make_envs(key.removeprefix("mpe/"), 1, options, reference=True)
    assert isinstance(envs, PettingZooBatch)
    assert make_envs(mpe.scenario_name(key), 1, options).team == envs.team
    envs.reset(0)
    step = envs.step(np.ones((1, envs.team.action_size), np.float32))
    assert step.ended.all()
    assert not step.terminated.any()


@pytest.mark.parametrize(
    ("name", "options", "named"),
    [
        ("simple_line", {}, "simple_line"),
        ("simple_spread", {"curriculum": True}, "with curriculum"),
    ],
)
def test_a_fallback_says_so_once(name, options, named, caplog):
    say_once.cache_clear()
    make_envs(name, 1, options, reference=True)
    make_envs("simple_spread", 1, {"radius": None, "benchmark_data": True})
    assert not caplog.records
    for _ in range(2):
        assert isinstance(make_envs(name, 2, options), PettingZooBatch)
    (record,) = caplog.records
    assert record.name == "oarlock"
    assert named in record.message


@pytest.mark.parametrize(
    ("env_id", "options", "message"),
    [
        ("simple_sprad", {}, "Did you mean 'simple_spread'"),
        ("Pendulum-v0", {}, "Did you mean 'Pendulum-v1'"),
        ("qqqq", {}, "Give a Gymnasium id"),
        ("Pendulum-v1", {"max_episode_step": 9}, "Did you mean 'max_episode_steps'"),
        ("Pendulum-v1", {"max_episode_steps": 0}, "at least 1"),
        ("Pendulum-v1", {"g": "high"}, "g must be a number"),
        ("FrozenLake-v1", {"map_name": "5x5"}, "cannot be made with map_name='5x5'"),
        ("simple_spread", {"max_cycle": 5}, "Did you mean 'max_cycles'"),
        ("simple_spread", {"N": 0}, "N must be at least 1"),
        ("simple_spread", {"N": 2.5}, "N must be a whole number"),
        ("simple_spread", {"local_ratio": 2}, "between 0 and 1"),
        ("simple_spread", {"continuous_actions": "maybe"}, "true or false"),
        ("simple_spread", {"radius": -1}, "radius must be a number above 0"),
        ("mpe2.simple_v3:parallel_env", {"size": 1}, "no option 'size'"),
        ("envs.py:pendulm", {}, "Did you mean 'pendulum'"),
        ("env.py:pendulum", {}, "No file 'env.py'.*Did you mean 'envs.py'"),
        ("no_such.module:make", {}, "No module 'no_such.module'"),
        ("envs.py:pendulum", {"gravty": 1}, "Did you mean 'gravity'"),
        ("envs.py:needy", {}, "needs the option 'size'"),
        ("envs.py:needy", {"size": 3}, "neither a gymnasium.Env nor"),
        ("envs.py:np", {}, "must be a class or a function"),
        ("envs:Mine-v1", {}, "Did you mean 'Mine-v0'"),
    ],
)
def test_bad_input_is_refused_with_a_hint(env_id, options, message, folder):
    with pytest.raises(InputError, match=message):
        make_envs(env_id, 1, options, search=[folder])


@pytest.mark.parametrize(
    ("env_id", "module"), [("LunarLanderContinuous-v3", "Box2D"), ("HalfCheetah-v5", "mujoco")]
)
def test_a_missing_simulator_names_its_extra(env_id, module):
    if importlib.util.find_spec(module):
        pytest.skip(f"{module} is installed")
    with pytest.raises(InputError, match=rf"pip install 'oarlock\[{module.lower()}\]'"):
        make_envs(env_id)


@pytest.mark.parametrize("source", ["envs.py", "envs"])
def test_factories_and_registrations_in_a_users_file(source, folder):
    envs = make_envs(f"{source}:pendulum", 2, {"gravity": 3}, search=[folder])
    assert [env.unwrapped.g for env in envs.envs] == [3, 3]
    assert isinstance(make_envs(f"{source}:Mine-v0", search=[folder]), GymnasiumBatch)


def test_a_hand_written_batch_is_copied_and_checked(folder):
    def step(**options):
        envs = make_envs("envs.py:Batch", 1, options, search=[folder])
        return envs.reset(0), envs.step(np.zeros((1, 2), np.float32))

    first, second = step()
    assert (first.values.tolist(), second.obs.values.tolist()) == ([[0, 0]], [[0, 1]])
    assert second.obs.values.dtype == second.reward.dtype == np.float32
    with pytest.raises(InputError, match=r"Batch: `reward` has shape \(2,\), not \(1, 2\)"):
        step(reward=[0, 0])
    with pytest.raises(InputError, match="Batch: agent 'b': reward is nan"):
        step(reward=[[0, np.nan]])
    with pytest.raises(InputError, match="Batch: agent 'b': observation holds inf"):
        step(gain=np.inf)


def test_files_of_one_name_stay_apart_and_each_runs_once(folder, monkeypatch):
    for name in ("one", "two"):
        (folder / name).mkdir()
        (folder / name / f"beside_{name}.py").write_text(f"WHO = {name!r}")
        (folder / name / "models.py").write_text(f"from beside_{name} import WHO\nclass Net: ...")
    monkeypatch.chdir(folder / "two")
    for source in ("models", "models.py"):
        assert import_attribute(f"{source}:WHO", [folder / "one"]) == "one"
        assert import_attribute(f"{source}:WHO") == "two"
    assert import_attribute("models:Net") is import_attribute(f"{folder}/one/../two/models.py:Net")


def test_packages_and_files_named_like_libraries(folder):
    (folder / "kit").mkdir()
    (folder / "kit" / "__init__.py").write_text("SIZE = 3")
    (folder / "kit" / "part.py").write_text("from . import SIZE")
    assert import_attribute("kit.part:SIZE", [folder]) == 3
    for name in ("json", "gymnasium"):
        (folder / f"{name}.py").write_text("__version__ = 'mine'")
        assert import_attribute(f"{name}.py:__version__", [folder]) == "mine"
        assert importlib.import_module(name).__version__ != "mine"
    assert import_attribute("gymnasium:__version__", [folder]) != "mine"


@pytest.mark.parametrize(
    ("text", "message"), [("def (", "broken.py, line 1"), ("import not_there", "'not_there'")]
)
def test_a_file_that_cannot_be_imported(text, message, folder):
    (folder / "broken.py").write_text(text)
    with pytest.raises(InputError, match=message):
        import_attribute("broken.py:x", [folder])


def test_which_ids_name_outside_code():
    inside = ["Pendulum-v1", "simple_spread", "mpe2.simple_v3:parallel_env"]
    inside += ["gymnasium.envs.classic_control:PendulumEnv"]
    outside = ["envs.py:make", "mine:Env-v0", "gymnasium:make", "gymnasium.envs.py:Env"]
    assert not any(map(names_outside_code, inside))
    assert all(map(names_outside_code, outside))


def test_a_gymnasium_env_imports_neither_paddle_nor_mpe2():
    code = (
        "import sys; from oarlock.envs import make_envs; make_envs('Pendulum-v1');"
        "assert not {'paddle', 'mpe2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["pong", "simple_spread"])
def test_drawing_says_how_to_make_an_env_that_can(name):
    envs = make_envs(name)
    envs.reset(0)
    with pytest.raises(InputError, match="render=True"):
        envs.render()
