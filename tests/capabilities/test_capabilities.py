"""Each algorithm against each capability. The table in the manual says what to expect.

An algorithm trains once, with all that its row allows at the same time.
"""

import re
import sys
from contextlib import closing
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np
import paddle
import pytest
from commands import succeed
from compiler_tools import only_compiled
from errand_env import CHOICES, LENGTH, Errand
from logs import recorded
from resuming import TESTS, cut, outcome, train

import oarlock
from oarlock.cluster import remote
from oarlock.cluster.connection import Connection
from oarlock.cluster.job import Sampler, build_worker
from oarlock.cluster.worker_handle import worker_seed
from oarlock.config import files
from oarlock.config.checking import ALGORITHMS, check, key_names
from oarlock.config.schema import ClusterSection
from oarlock.training.trainer import build_learner

PAGE = (TESTS.parent / "docs" / "capabilities.md").read_text()
_HEAD, _, *_ROWS = (
    [cell.strip(" `") for cell in line.strip("|").split("|")]
    for line in re.search(r"^\| algorithm .*?\n\n", PAGE, re.DOTALL | re.MULTILINE)[0].split("\n")[
        :-2
    ]
)
TABLE = {name: dict(zip(_HEAD[1:], cells, strict=True)) for name, *cells in _ROWS}
COMMON = {
    "env": {"id": f"{TESTS / 'capabilities' / 'errand_env.py'}:Errand", "copies": 3},
    "total_steps": 72,
    "threads": 1,
    "checkpoint": {"every": 36, "keep": 9},  # step 12 of each copy, which is in mid-episode
    "eval": {"every": 0, "episodes": 1, "sample": False},
}
WHERE_KNOWN = {
    **{"hidden": [8], "convolutions": [[2, 4, 2]], "warmup_steps": 8, "batch_size": 8},
    **{"updates_per_step": 0.125, "rollout_steps": 6, "epochs": 1, "minibatches": 2},
}
# The keys that ask for what an algorithm may lack, and what its refusal must say.
OPTIONAL = {
    "absent agents": ({"env.kwargs.team": True}, r"trains one agent, .* has 3 .* Use \w+"),
    "memory": ({"recurrent": 4}, r"recurrent.*\bppo\b"),
    "workers": ({"cluster.workers": 1}, "cluster.workers has nothing to do"),
}
# Those that take discrete actions alone, and whether they need one reward for the team.
BY_VALUE = {"dqn": False, "iql": False, "vdn": True, "qmix": True, "qplex": True}
NO_ONNX = sys.version_info >= (3, 13) or sys.platform == "win32"


def keys_of(algorithm, folder=None):
    keys = files.merge(COMMON, {"algorithm": algorithm, "env.kwargs.team": False})
    if algorithm == "bc":
        keys["data"] = {
            "source": recorded(keys["env"] | {"kwargs": {"team": True}}, folder / "a.npz")
        }
    if algorithm in BY_VALUE:
        reward = "sum" if BY_VALUE[algorithm] else None
        keys = files.merge(keys, {"env.kwargs.dial": False, "env.common_reward": reward})
        keys |= {"dueling": True, "sequence_steps": 3, "replay": {"prioritised": True, "n_step": 2}}
    if algorithm == "pqn":
        keys = files.merge(keys, {"env.kwargs.dial": False, "env.common_reward": "sum"})
    known = set(key_names(type(check(keys))))
    keys = files.merge(keys, {key: value for key, value in WHERE_KNOWN.items() if key in known})
    for capability in ("absent agents", "memory"):
        keys = files.merge(
            keys, OPTIONAL[capability][0] if TABLE[algorithm][capability] == "yes" else {}
        )
    return keys


class Trained(NamedTuple):
    keys: dict
    run: oarlock.Run
    policy: oarlock.Policy
    moved: dict  # each array of weights, less what it began as
    episode: list  # its observations


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    @cache
    def once(algorithm):
        keys = keys_of(algorithm, tmp_path_factory.mktemp("data"))
        with only_compiled():
            run = train(tmp_path_factory.mktemp(algorithm), keys)
        policy, env = oarlock.load(run), Errand(**keys["env"]["kwargs"])
        first = build_learner(check(keys), policy._codec.team, ()).agent.get_weights()
        moved = {name: x - first[name] for name, x in policy.agent.get_weights().items()}
        moved = {re.sub(r"^actors\.0\.", "", name): x for name, x in moved.items()}  # HAPPO's host
        episode, obs = [], env.reset(seed=5)[0]
        while env.agents:
            episode.append({agent: obs[agent] for agent in env.agents})
            obs = env.step(policy.predict(obs, agents=env.agents))[0]
        assert len(episode) == LENGTH
        return Trained(keys, run, policy, moved, episode)

    return once


@pytest.fixture(scope="module")
def one_job():
    """Every run gets the same job of a real cluster, since each new one would import Paddle."""
    if sys.platform == "win32":
        pytest.skip("Windows has no clusters")
    with closing(Connection(ClusterSection(workers=1), {})) as real:
        job = mock.Mock(wraps=real.new_job(Sampler, 120), close=lambda: None, host="localhost")
        lent = SimpleNamespace(check=real.check, new_job=lambda *_: job)
        lent.interrupt = lent.close = lambda: None
        yield lambda *_: lent


def played(policy, *observations):
    """The host's action at the last of these, from the start of an episode."""
    policy.reset()
    return [policy.predict(obs)["host"] for obs in observations][-1]


def preference(policy, *observations):
    """The host's dial at the last of these; or, where it has none, its first button's value."""
    action = played(policy, *observations)
    if isinstance(action, tuple):
        return action[0]
    agent = policy.agent
    with mock.patch.object(agent._head, "choose", wraps=agent._head.choose) as choose:
        played(policy, *observations)
    return choose.call_args[0][0][0, 0]


def changed(obs, **fields):
    return {"host": obs["host"] | fields}


def masks(case, request):
    """The env has also checked each action of training and evaluation."""
    only = [changed(case.episode[0], action_mask=row) for row in np.eye(CHOICES, dtype=np.int8)]
    actions = [played(case.policy, obs) for obs in only]
    assert [x[1] if isinstance(x, tuple) else x for x in actions] == [*range(CHOICES)]


def absent_agents(case, request):
    """Those who came have learned, and the one who never did has not."""
    assert [len(obs) for obs in case.episode] == [1, 1, 2, 2, 2, 1, 1]
    actors = [x for name, x in case.moved.items() if name.startswith("actor.")]
    moved = np.hstack([x.reshape(len(x), -1) for x in actors]).any(axis=1).tolist()
    for agent in range(len(moved), 3):  # where each has a network of its own
        own = [x for name, x in case.moved.items() if name.startswith(f"actors.{agent}.")]
        moved.append(any(x.any() for x in own))
    assert moved == [True, True, False]
    assert not case.moved["obs_normaliser.count"][-2:].any()


def images(case, request):
    """Convolutions have learned, pixels are not standardised, and the picture decides."""
    filters = [x for name, x in case.moved.items() if "image_0_10x12x3" in name]
    assert filters and all(x[0].any() for x in filters)
    assert np.flatnonzero(case.moved["obs_normaliser.count"][:362]).tolist() == [360, 361]
    obs = case.episode[0]
    flipped = changed(obs, camera=obs["host"]["camera"][::-1])
    assert preference(case.policy, obs) != preference(case.policy, flipped)


def memory(case, request):
    """The GRU has learned, and the past counts until a reset."""
    assert case.moved["actor.gru.weight"][0].any()
    first, second, last = case.episode[:3]
    dials = [preference(case.policy, past, last) for past in (first, second, first)]
    assert dials[0] == dials[2] != dials[1]


def resume(case, request):
    moved = cut(case.run.path, request.getfixturevalue("tmp_path") / "run", 36)
    assert outcome(oarlock.resume(moved, progress=False)) == outcome(case.run)
    assert not request.getfixturevalue("caplog").text


def workers(case, request):
    """While the weights change, a job's rollouts and notes are those of the same worker here."""
    keys = files.merge(case.keys, {"cluster": {"workers": 1, "lockstep": True}})
    config, team = check(keys), case.policy._codec.team
    learner, here = build_learner(config, team, ()), build_worker(config, worker_seed(0, 0), ())
    with mock.patch.object(remote, "Connection", request.getfixturevalue("one_job")):
        there = remote.RemoteWorkers(config, learner, team, seed=0)
    with closing(there):
        for _ in range(3):
            here.agent.set_weights(learner.agent.get_weights())
            here.agent.steps = learner.agent.steps
            rollout, returns = there.collect(6)
            np.testing.assert_equal((rollout, returns), here.collect(6))
            learner.agent.steps += 18
            assert learner.update(rollout)


def export(case, request):
    """In each format, every agent's file plays its part of an episode, and holds no critic."""
    folder = request.getfixturevalue("tmp_path")
    case.policy.reset()
    actions = [case.policy.predict(obs) for obs in case.episode]
    for kind in ["paddle"] + ["onnx"] * (not NO_ONNX):
        said = succeed("export", case.run.path, "--format", kind, "--out", folder)
        for agent in case.episode[2]:
            model = opened(kind, folder / agent)
            state = [np.zeros((1, 4), np.float32)] * ("state" in said)
            for obs, action in zip(case.episode, actions, strict=True):
                if agent in obs:
                    row = [obs[agent][key].ravel() for key in ("camera", "level", "action_mask")]
                    given, *state = model(np.hstack(row, dtype=np.float32)[None], *state)
                    expected = np.hstack(x) if isinstance(x := action[agent], tuple) else x
                    np.testing.assert_allclose(given[0], expected, rtol=1e-5)
    held = sum(x.size for x in paddle.jit.load(str(folder / "host")).parameters())
    assert 0 < held <= sum(x[0].size for name, x in case.moved.items() if name.startswith("actor."))


def opened(kind, stem):
    if kind == "onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(f"{stem}.onnx")
        return lambda *x: session.run(None, dict(zip(("observation", "state"), x, strict=False)))
    model = paddle.jit.load(str(stem))
    return lambda *x: [y.numpy() for y in paddle.utils.flatten(model(*map(paddle.to_tensor, x)))]


CHECKS = {
    each.__name__.replace("_", " "): each
    for each in (masks, absent_agents, images, memory, resume, workers, export)
}


def test_the_page_has_each_algorithm_and_each_capability():
    assert (set(TABLE), _HEAD[1:]) == ({*ALGORITHMS} - {"td3bc", "crossq"}, [*CHECKS])


@pytest.mark.parametrize("algorithm", ["impala", "qmix"])
@pytest.mark.quick("impala")
def test_with_no_barrier_a_run_trains_and_resumes_on_any_number_of_workers(
    algorithm, one_job, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(remote, "Connection", one_job)
    keys = {"cluster": {"workers": 1, "lockstep": False}, "log.every": 36}
    keys |= {"cluster.rollout_steps": 4} if algorithm in BY_VALUE else {}
    run = oarlock.train(keys_of(algorithm), keys, out=tmp_path)
    assert "the limit is the" in capsys.readouterr().err
    last = run.metrics[-1]
    assert last["step"] == 72 and 1 <= last["cluster/lag"] <= 3
    assert last["cluster/steps_per_second/0"] > 0
    for steps, count in ((108, 1), (144, 0)):
        before, keys = last, {"total_steps": steps, "cluster.workers": count}
        last = oarlock.resume(run.path, keys, progress=False).metrics[-1]
        assert last["step"] == steps and last["updates"] > before["updates"]


@pytest.mark.parametrize("capability", CHECKS)
@pytest.mark.parametrize("algorithm", TABLE)
@pytest.mark.quick("matd3-*", "mappo-*", "bc-*")
def test_a_cell_works_or_is_refused_as_the_page_says(algorithm, capability, trained, request):
    if TABLE[algorithm][capability] == "yes":
        request.getfixturevalue("caplog")
        CHECKS[capability](trained(algorithm), request)
        return
    assert TABLE[algorithm][capability] == "refused"
    (more, message), out = OPTIONAL[capability], request.getfixturevalue("tmp_path") / "run"
    with pytest.raises(oarlock.InputError, match=message):
        train(out, keys_of(algorithm, out.parent), more)
    assert not out.exists()
