"""What importing PARL does, seen from fresh interpreters."""

import importlib.util
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from oarlock.bridge import patches

# Paddle is imported first, so that what follows is PARL's doing. Sockets are refused outright.
WATCHED = """
import json, os, sys, warnings
import oarlock
warnings.simplefilter("error", UserWarning)
import paddle
warnings.simplefilter("error")
events = []

def watch(event, args):
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event.startswith(("socket.", "os.mkdir", "os.fork", "subprocess.")):
        events.append(event)
    if event.startswith("socket."):
        raise RuntimeError(event)

sys.addaudithook(watch)
before, environ = set(sys.modules), dict(os.environ)
import parl
seen = {"added": sorted(set(sys.modules) - before)}
seen["layers"] = [kind.__module__ for kind in (parl.Model, parl.algorithms.DDPG)]
seen["cluster"] = [parl.connect.__module__, parl.remote_class.__module__]

from parl.remote import communication, master, utils, worker
from parl.remote.grpc_heartbeat.heartbeat_pb2 import Reply, Request
seen["addresses"] = [each.get_ip_address() for each in (parl.utils, master, worker)]
seen["request"] = Request.FromString(Request(client_id="me").SerializeToString()).client_id
seen["reply"] = list(Reply(tag=b"a").SerializeToString())
seen["sent"] = communication.loads_return(communication.dumps_return({"a": 1}))
seen["versions"] = [utils.get_version("pyarrow"), utils.get_version("numpy")]
seen["events"] = list(events)
seen["same environ"] = environ == dict(os.environ)
seen["leaked"] = sorted({"pkg_resources", "pyarrow", "pynvml", "torch"} & set(sys.modules) - before)

warnings.simplefilter("ignore")
seen["discounted"] = parl.utils.calc_discount_sum_rewards([1.0, 1.0], 0.5).tolist()
import pyarrow, torch
seen["others get"] = [pyarrow.MARK, torch.MARK]
print(json.dumps(seen))
"""


def run(folder, script, **environ):
    """Run a script file in the folder, and return its output once it has ended in silence."""
    (folder / "script.py").write_text(textwrap.dedent(script))
    command = [sys.executable, "-B", "script.py"]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environ, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    for name in ("pyarrow", "torch"):
        (folder / name).mkdir()
        (folder / name / "__init__.py").write_text(f"MARK = {name!r}")
    output = run(folder, WATCHED, DEBUG="1", PARL_BACKEND="torch")
    files = sorted(path.name for path in folder.iterdir())
    return json.loads(output.splitlines()[-1]) | {"output": output, "files": files}


def test_the_import_is_silent_and_opens_no_file_socket_or_process(seen):
    assert seen["output"].count("\n") == 1
    assert seen["events"] == []
    assert seen["files"] == ["pyarrow", "script.py", "torch"]


def test_the_backend_is_paddle_even_beside_torch(seen):
    assert seen["layers"] == ["parl.core.paddle.model", "parl.algorithms.paddle.ddpg"]


def test_the_import_loads_nothing_heavy(seen):
    packages = {name.partition(".")[0] for name in seen["added"]}
    assert packages - sys.stdlib_module_names <= {"oarlock", "parl", "termcolor"}
    assert "parl.remote" not in seen["added"]


def test_what_was_deferred_works_when_used(seen):
    assert seen["cluster"] == ["parl.remote.client", "parl.remote.remote_decorator"]
    assert seen["discounted"] == [1.5, 1.0]


def test_the_address_is_loopback(seen):
    assert seen["addresses"] == ["127.0.0.1"] * 3


def test_heartbeat_messages_keep_their_wire_format(seen):
    assert seen["request"] == "me"
    assert bytes(seen["reply"]) == b"\x0a\x01a"


def test_pyarrow_is_hidden_from_parl_alone(seen):
    assert seen["sent"] == {"a": 1}
    assert seen["versions"] == [None, np.__version__]
    assert seen["others get"] == ["pyarrow", "torch"]


def test_nothing_leaks_to_other_code(seen):
    assert seen["leaked"] == []
    assert seen["same environ"]


def test_install_is_idempotent_and_imports_nothing(tmp_path):
    script = """
        import sys
        before = set(sys.modules)
        import oarlock.bridge
        finders = list(sys.meta_path)
        oarlock.bridge.install()
        assert sys.meta_path == finders
        print(*{name.partition(".")[0] for name in set(sys.modules) - before})
    """
    added = set(run(tmp_path, script).split())
    assert added - sys.stdlib_module_names == {"oarlock"}


def test_parl_imports_in_a_spawned_daemon_and_sigterm_ends_it_quietly(tmp_path):
    script = """
        import multiprocessing, signal
        import oarlock

        def child(pipe):
            import parl
            from oarlock.bridge import bases
            pipe.send(issubclass(bases.Model, parl.Model))
            pipe.recv()

        if __name__ == "__main__":
            multiprocessing.set_start_method("spawn")
            ours, theirs = multiprocessing.Pipe()
            process = multiprocessing.Process(target=child, args=[theirs], daemon=True)
            process.start()
            theirs.close()
            print(ours.recv())
            process.terminate()
            process.join()
            assert process.exitcode == -signal.SIGTERM
    """
    assert run(tmp_path, script) == "True\n"


def test_without_its_dependencies_parl_works_and_names_what_clusters_need(tmp_path):
    script = """
        import sys
        import oarlock, paddle
        sys.modules.update(dict.fromkeys(["termcolor", "six", "six.moves", "zmq", "grpc"]))
        from oarlock.bridge import bases
        import parl
        assert bases.parl_version() == "2.2.1"
        assert parl.utils.PiecewiseScheduler([(0, 1), (1, 2)]).step() == 2
        parl.utils.logger.info("still logs")
        try:
            parl.connect
        except ImportError as error:
            print(error)
    """
    logged, refused = run(tmp_path, script).splitlines()
    assert logged.endswith("still logs")
    assert "needs pyzmq" in refused and "pip install" in refused and "grpcio" in refused


def test_without_parl_the_stand_ins_are_chosen_in_silence(tmp_path):
    script = """
        import importlib.machinery, sys

        class WithoutParl(importlib.machinery.PathFinder):
            @classmethod
            def find_spec(cls, name, *rest):
                return None if name == "parl" else super().find_spec(name, *rest)

        sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = WithoutParl
        from oarlock.bridge import bases
        print(bases.parl_version(), "parl" in sys.modules)
    """
    assert run(tmp_path, script) == "None False\n"


def test_another_version_of_parl_is_left_alone(tmp_path):
    (tmp_path / "parl").mkdir()
    (tmp_path / "parl" / "__init__.py").write_text('__version__ = "2.0.5"\nconnect = "its own"')
    script = """
        from oarlock.bridge.hook import installed_version
        import parl
        print(installed_version(), parl.connect)
    """
    assert run(tmp_path, script) == "2.0.5 its own\n"


def test_every_mend_names_a_module_of_parl():
    site = Path(importlib.util.find_spec("parl").origin).parent.parent
    for name in patches.PATCHES:
        path = site.joinpath(*name.split("."))
        assert path.is_dir() or path.with_suffix(".py").is_file(), name


def test_the_pth_file_lets_parl_come_first(tmp_path):
    script = f"""
        import importlib.util, site, sys
        sys.meta_path[:] = [each for each in sys.meta_path if "Oarlock" not in type(each).__name__]
        site.addpackage({str(Path(patches.__file__).parent)!r}, "oarlock_parl.pth", set())
        assert "oarlock" not in sys.modules
        print(type(importlib.util.find_spec("parl").loader).__name__)
    """
    assert run(tmp_path, script) == "MendingLoader\n"
