"""The user's code reaches a host that lacks it, and so do scripts written for PARL."""

import json
import shutil
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import pytest
from cluster_tools import Standing, cli

import oarlock
from oarlock import InputError
from oarlock.cluster import user_files

PROJECT = {
    "game/__init__.py": "",
    "game/levels/one/prize.txt": "3",
    "game/core/world.py": """
        import os, shutil
        from pathlib import Path
        import gymnasium, numpy as np

        class World(gymnasium.Env):
            observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

            def __init__(self, table):
                self.table = table

            def reset(self, seed=None, options=None):
                return np.zeros(1, np.float32), {}

            def step(self, action):
                import scoring
                level = next(Path(__file__).parents[1].glob("levels/*/*"))
                files = (level, Path(self.table), Path("ex" + "tra.dat"))
                reward = sum(float(file.read_text()) for file in files) + scoring.bonus()
                is_copy = "sent" in Path(__file__).parts and "sent" in Path(scoring.__file__).parts
                return np.zeros(1, np.float32), reward * is_copy, True, False, {}
        """,
    "scoring.py": """
        from pathlib import Path

        def bonus():
            return float((Path(__file__).parent / "bonus.txt").read_text())
        """,
    "nets/mine.py": """
        from oarlock.models import DDPGModel

        def make(team):
            return DDPGModel(team, [4])
        """,
    "method.py": """
        from oarlock.recipes.ddpg import DDPGConfig

        class Method(DDPGConfig):
            flavour: str = "plain"
        """,
    "bonus.txt": "20",
    "tables/a.csv": "100",
    "extra.dat": "4000",
    "diary.txt": "not for the cluster",
    "unrelated.py": "",
    "game/.env": "nor this",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(Standing(tmp_path_factory.mktemp("home"), "--cpus", 2)) as cluster:
        yield cluster


def test_an_env_a_model_and_an_algorithm_travel_with_their_data(cluster, tmp_path):
    write(tmp_path, PROJECT)
    keys = {
        "algorithm": "method:Method",
        "env": {"id": "game.core.world:World", "kwargs": {"table": "tables/a.csv"}},
        "model": f"{tmp_path}/nets/mine.py:make",
        "total_steps": 40,
        "cluster": {
            "workers": 1,
            "address": cluster.address,
            "files": ["*.dat", "*/levels", "bonus.txt"],
        },
    }
    (tmp_path / "config.yaml").write_text(json.dumps(keys))
    done = cli(cluster.home, "train", "config.yaml", "--out", "run", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert f"These files go to the cluster at {cluster.address}:" in done.stderr
    assert f"{tmp_path / 'tables'} (0.0 kB): a.csv" in done.stderr
    last = oarlock.Run(tmp_path / "run").metrics[-1]
    assert (last["step"], last["train/return"], last["eval/return"]) == (40, 4123, 0)


@pytest.mark.slow
def test_a_script_that_trains_when_it_is_imported_is_told_so(cluster, tmp_path):
    keys = {"algorithm": "a2c", "env.id": "__main__:make", "total_steps": 9, "cluster.workers": 1}
    script = f"""
        import gymnasium, oarlock

        def make():
            return gymnasium.make("CartPole-v1")

        oarlock.train({keys | cluster.keys})
        """
    write(tmp_path, {"eager.py": script})
    done = subprocess.run(
        [sys.executable, "eager.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "Worker 0 on 127.0.0.1: Importing your code starts a run" in done.stderr


def test_only_code_and_the_data_that_the_user_names_are_sent(tmp_path, monkeypatch):
    write(tmp_path, PROJECT | {"loner.py": "import scoring, numpy; BIG, HERE = 'big.bin', '.'"})
    (tmp_path / "big.bin").write_bytes(bytes(2000))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def sent(*patterns):
        files = user_files.UserFiles(["loner.py"], {"table": "tables/a.csv"}, patterns, []).read()
        home = user_files.placed(tmp_path.resolve(), Path(user_files.ROOT))
        return {
            str(Path(name).relative_to(home)) for name, data in files.items() if data is not None
        }

    assert sent() == {"loner.py", "scoring.py", "tables/a.csv"}
    assert {"big.bin", "game/levels/one/prize.txt"} < sent("*.bin", "game")
    assert "game/.env" not in sent("game")
    with pytest.raises(InputError, match="nothing matches 'absent'"):
        sent("absent")
    monkeypatch.setattr(user_files, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match=r"The largest is .*big\.bin"):
        sent("*.bin")


def test_a_full_path_leads_to_the_copy_only_where_the_host_lacks_the_data(tmp_path):
    data, root = tmp_path / "data" / "map.txt", tmp_path / "job"
    write(tmp_path, {"data/map.txt": "", str(user_files.placed(data, root)): ""})
    keys = {"env": {"kwargs": {"maps": [str(data), "/", "/" + "x" * 300]}}}
    assert user_files.relocated(keys, root) == keys
    shutil.rmtree(data.parent)
    assert user_files.relocated(keys, root)["env"]["kwargs"]["maps"][0] == str(
        user_files.placed(data, root)
    )


OLD_SCRIPT = """
    import json, sys
    import gym
    import numpy as np
    import parl
    from gym.spaces import Discrete
    from parl.env import CompatWrapper
    from parl.env.multiagent_env import MAenv

    @parl.remote_class(wait=False)
    class Player:
        def play(self, name):
            env = CompatWrapper(gym.make(name))
            env.reset()
            return [len(env.step(0)), env.gravity, issubclass(parl.Model, object)]

    if __name__ == "__main__":
        from stocked.tools import Doubler

        parl.connect(sys.argv[1])
        played = Player().play("CartPole-v1")
        seen = {"doubled": Doubler().double(4), "played": played.get(), "argv": sys.argv[2:]}
        seen["size"] = type(Discrete(3).n).__name__
        for continuous in (False, True):
            team = MAenv("simple_speaker_listener", continuous)
            team.reset()
            actions = [np.zeros(size) for size in team.act_shape_n]
            ends = [all(team.step(actions)[2]) for _ in range(25)]
            seen[f"team {continuous}"] = [team.obs_shape_n, team.act_shape_n, ends.index(True)]
        print(json.dumps(seen))
        sys.exit(7)
    """
STOCKED = {
    "stocked/__init__.py": "FACTOR = 2",
    "stocked/tools.py": """
        import parl
        from . import FACTOR

        @parl.remote_class
        class Doubler:
            def double(self, number):
                return FACTOR * number
        """,
}


def test_a_script_written_for_parl_runs_unchanged(tmp_path, monkeypatch):
    write(tmp_path, {"old/script.py": OLD_SCRIPT})
    write(tmp_path / "site", STOCKED)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    with closing(Standing(tmp_path, "--cpus", 2)) as cluster:
        address = f"localhost:{cluster.port}"
        done = cli(tmp_path, "run", "old/script.py", address, "--key", "-h", cwd=tmp_path)
    assert done.returncode == 7, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "doubled": 8,
        "played": [4, 9.8, True],
        "argv": ["--key", "-h"],
        "size": "int",
        "team False": [[3, 11], [3, 5], 24],
        "team True": [[3, 11], [3, 5], 24],
    }


def test_no_alias_and_no_open_socket_exists_outside_that_command(tmp_path):
    code = """if True:
        import importlib.util, oarlock, oarlock.cli, oarlock.compat.script, gymnasium, parl
        assert importlib.util.find_spec("gym") is None
        assert not hasattr(gymnasium.make("CartPole-v1"), "gravity")
        parl.remote.Master(0)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "InputError: xparl has no key in this process" in done.stderr
    missing = cli(tmp_path, "run", "absent.py")
    assert (missing.returncode, missing.stderr) == (2, "Error: There is no script at absent.py.\n")
