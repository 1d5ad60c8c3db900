import oarlock  # before Paddle or PARL, so that the bridge is in place

# isort: split
import os
import signal
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

import paddle
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from oarlock.backend import device, garbage

settings.register_profile(
    "oarlock",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("oarlock")
# Hypothesis also draws the constants of the modules that are loaded, so a test's examples would
# depend on which tests had run before it. It has no setting for that.
providers._get_local_constants = providers.Constants
os.fsync = lambda descriptor: None  # no test cuts the power, and the waits add up to a minute
oarlock.configure("cpu", threads=1)
garbage.relax()
# A CI may ignore Ctrl-C, which children would inherit. Undoing that with a `preexec_fn` is not safe
# once gRPC has threads in this process.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Runs are recorded as the user's own in the home folder, so the tests get one of their own.
os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))  # matplotlib's list of fonts
HOME = tempfile.TemporaryDirectory(prefix="oarlock-home-")
os.environ["HOME"] = os.environ["USERPROFILE"] = HOME.name

# These folders have the longest groups of tests. If one came last, a core would be idle meanwhile.
FIRST = ("cluster", "envs", "tests", "training", "workflow")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out slow tests and repeats")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        keep_quick_cases(config, items)
    items.sort(key=lambda item: item.path.parent.name not in FIRST)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item.path)))


def group_of(path):
    """A group's tests run in one process, and so share trained runs and compiled envs."""
    if path.parent.name == "cluster":  # two clusters at once would miss their deadlines
        return "cluster"
    return "test_compiled_envs" if path.stem == "test_planned" else path.stem


def keep_quick_cases(config, items):
    """A test that is repeated for many algorithms or configs keeps those that its mark names."""
    left_out, unmatched = {item for item in items if item.get_closest_marker("slow")}, {}
    for item in items:
        if mark := item.get_closest_marker("quick"):
            matching = {pattern for pattern in mark.args if fnmatchcase(item.callspec.id, pattern)}
            unmatched.setdefault(item.originalname, {*mark.args}).difference_update(matching)
            if not matching:
                left_out.add(item)
    for test, patterns in unmatched.items():
        if patterns:
            raise pytest.UsageError(f"{test} has no case that matches {sorted(patterns)}.")
    config.hook.pytest_deselected(items=[*left_out])
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True)
def seeded_paddle():
    paddle.seed(0)


@pytest.fixture(autouse=True, scope="module")
def blank_curves(request):
    """Drawing takes half the time of a tiny run, so only the tests of a run's folder do it."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.name != "test_runs.py":
            patch.setattr("oarlock.training.trainer.draw_curve", lambda *given: given[-1].touch())
        yield


@pytest.fixture(params=["tuned", "stock"])
def kernels(request):
    """Runs a test on the tuned CPU path, and again on the operators that a GPU would use."""
    with device.configured("cpu", 1, request.param):
        yield request.param
