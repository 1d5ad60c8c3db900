"""What comes back from a cluster is what the same workers give in process."""

import time

import numpy as np
import pytest
from cluster_tools import SEED, SMALL, build, remote_workers

from oarlock import InputError
from oarlock.cluster import private
from oarlock.cluster.job import build_worker
from oarlock.cluster.joining import join_rollouts
from oarlock.cluster.remote import RemoteWorkers
from oarlock.cluster.shared_memory import SharedMemory
from oarlock.cluster.worker_handle import worker_seed
from oarlock.config import files
from oarlock.envs import Observation, Step
from oarlock.replay import NStepWindow
from oarlock.sampling.experience import Experience

TEAM = {
    "algorithm": "maddpg",
    "env": {"id": "simple_spread", "copies": 3, "kwargs": {"continuous_actions": True}},
    "total_steps": 10**6,
    "hidden": [128, 128],  # large enough to go through shared memory
    "noise.kind": "ou",
    "warmup_steps": 100,
    "batch_size": 16,
    "updates_per_step": 0.05,
    "cluster.workers": 2,
}


def twins(config):
    return [build_worker(config, worker_seed(SEED, i), []) for i in range(config.cluster.workers)]


def collect_in_process(workers, weights, run_steps, steps):
    results = []
    for worker in workers:
        worker.agent.set_weights(weights)
        worker.agent.steps = run_steps
        results.append(worker.collect(steps))
    return results


def assert_same(joined, results):
    """Compares each worker's rows on their own, so that the joining is tested too."""
    rollout, returns = joined
    np.testing.assert_equal(returns, [value for _, finished in results for value in finished])
    for index, (own, _) in enumerate(results):
        copies = len(own[0].action)
        np.testing.assert_equal(
            rows(rollout, slice(index * copies, (index + 1) * copies)), rows(own)
        )


def rows(tree, which=slice(None)):
    if isinstance(tree, dict):
        return {name: rows(item, which) for name, item in tree.items()}
    if isinstance(tree, list | tuple):
        return [rows(item, which) for item in tree]
    return None if tree is None else tree[which]


@pytest.fixture(scope="module")
def team_on_cluster():
    with remote_workers(TEAM) as (workers, learner, config):
        yield workers, learner, twins(config), time.monotonic()


def learn_and_compare(workers, learner, local, steps=20):
    agent = learner.agent
    expected = collect_in_process(local, agent.get_weights(), agent.steps, steps)
    joined = workers.collect(steps)
    assert_same(joined, expected)
    agent.steps += steps * workers.copies
    learner.update(joined[0])
    return joined[0]


def test_rollouts_equal_those_of_the_same_workers_in_process(team_on_cluster):
    workers, learner, local, _ = team_on_cluster
    for _ in range(4):
        rollout = learn_and_compare(workers, learner, local)
    assert learner.updates > 10
    first, second = np.split(rollout[0].obs.values, 2)
    assert not np.isclose(first, second).all(axis=1).any()  # each has its own seed stream


def test_through_sockets_a2c_gets_the_same_frames_as_in_process_and_as_uint8(monkeypatch):
    monkeypatch.setattr(SharedMemory, "create", SharedMemory)
    keys = files.merge(
        files.read(files.find("a2c-pong")),
        {"env.copies": 2, "centring_steps": 20, "cluster.workers": 1},
    )
    with remote_workers(keys) as (workers, learner, config):
        local = twins(config)
        for _ in range(3):
            rollout = learn_and_compare(workers, learner, local, steps=10)
    assert rollout[0].obs.values.dtype == np.uint8
    assert learner.updates == 2


def test_only_the_weights_needed_to_act_are_sent():
    agent = build(TEAM | {"algorithm": "matd3"})[2].agent
    owners = {name.partition(".")[0] for name in agent.acting_weights()}
    assert owners == {"actor", "obs_normaliser"}


def test_overlap_samples_with_the_weights_of_one_round_ago():
    keys = TEAM | {"cluster": {"workers": 1, "overlap": True, "rollout_steps": 20}}
    with remote_workers(keys | {"total_steps": 200, "warmup_steps": 0}) as (
        workers,
        learner,
        config,
    ):
        agent, local, lengths = learner.agent, twins(config), []
        stale = agent.get_weights()
        while agent.steps < 200:
            current, joined = agent.get_weights(), workers.collect(20)
            lengths.append(len(joined[0]))
            assert_same(joined, collect_in_process(local, stale, agent.steps, lengths[-1]))
            stale, agent.steps = current, agent.steps + 3 * lengths[-1]
            assert learner.update(joined[0])
    assert lengths == [20, 20, 20, 7]


def test_joining_fills_in_what_one_worker_left_out():
    def rollout(alive, score):
        obs = Observation(np.ones((1, 4), np.uint8), alive, alive)
        step = Step(obs, np.ones((1, 2)), np.zeros((1, 2), bool), np.zeros(1, bool), obs, score)
        return [Experience(obs, np.zeros((1, 2)), step, {"value": np.zeros(1)})]

    absent = np.array([[True, False]])
    (joined,) = join_rollouts([rollout(None, None), rollout(absent, np.full((1, 2), 5.0))])
    assert joined.obs.alive.tolist() == joined.step.final.mask.tolist() == [[1, 1], [1, 0]]
    assert joined.step.points.tolist() == [[1, 1], [5, 5]]
    assert joined.notes["value"].shape == (2,)
    assert joined.obs.values.dtype == np.uint8
    assert joined.obs.values is joined.step.final.values


def test_a_drained_window_gives_shorter_returns_and_starts_afresh():
    window = NStepWindow(3, gamma=0.5)
    for reward in (1.0, 2.0):
        fields = {"reward": np.array([[reward]]), "next_obs": np.array([[10 * reward]])}
        assert window.push(fields, np.zeros(1, bool)) is None
    drained = [[row[k].item() for k in ("reward", "horizon", "next_obs")] for row in window.drain()]
    assert drained == [[2.0, 2, 20.0], [2.0, 1, 20.0]]
    assert window.push({"reward": np.ones((5, 1))}, np.zeros(5, bool)) is None


def test_shared_memory_carries_large_arrays_only_on_its_own_machine():
    value = {"frames": np.arange(10**6).astype(np.uint8), "turned": np.eye(300)[::2].T, "n": 3}
    here = SharedMemory.create()
    there, elsewhere = (
        SharedMemory.find(here.address),
        SharedMemory.find((here.address[0], "another's")),
    )
    message = here.put({"frames": value["frames"]})
    assert len(message.pickled) < 1000
    taken = there.take(here.put(value))
    here.put({"frames": np.zeros(10**6, np.uint8)})  # must not change what was taken
    np.testing.assert_equal(taken, value)
    assert taken["frames"].flags.writeable
    assert elsewhere.put(value) is value
    here.close()
    there.close()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cluster.address": "127.0.0.1:1"}, "needs cluster.workers"),
        ({"cluster.workers": 1, "cluster.key": "key"}, "need cluster.address"),
        ({"cluster.workers": 1, "cluster.timeout": 0}, "cluster.timeout=0"),
        ({"algorithm": "a2c", "cluster.overlap": True}, "overlap cannot be set: a2c"),
        ({"algorithm": "ppo", "cluster": {"workers": 1, "rollout_steps": 4}}, "replay buffer"),
        ({"algorithm": "a2c", "cluster.lockstep": False}, "lockstep cannot be false: a2c"),
        ({"cluster": {"lockstep": False, "overlap": True}}, "overlap is for lockstep"),
        ({"cluster.max_lag": 3}, "max_lag needs cluster.lockstep=false"),
        ({"cluster": {"workers": 1, "lockstep": False, "batch": 2}}, "no replay buffer"),
        ({"algorithm": "impala", "cluster": {"batch": 3, "queue": 2}}, "at least one"),
        ({"cluster.workers": -1}, "cluster.workers=-1"),
        ({"cluster.workers": 1, "cluster.address": "localhost"}, "is HOST:PORT"),
    ],
)
def test_cluster_keys_that_cannot_work_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        config, team, learner = build(SMALL | keys)
        RemoteWorkers(config, learner, team, SEED)


def test_more_private_workers_than_memory_holds_are_refused(monkeypatch):
    monkeypatch.setattr(private, "JOB_BYTES", 2**50)
    with pytest.raises(InputError, match="workers=2 needs at least"):
        private.PrivateCluster(2)


@pytest.mark.slow
def test_workers_outlast_the_heartbeats(team_on_cluster):
    """Stock PARL passes short calls, and then kills the job for want of a heartbeat."""
    workers, learner, local, started = team_on_cluster
    pids = [handle.pid for handle in workers.handles]
    time.sleep(max(0, started + 36 - time.monotonic()))
    learn_and_compare(workers, learner, local)
    assert [handle.pid for handle in workers.handles] == pids
