"""The queue, staleness and a pool that changes, on mock jobs whose pace each test sets."""

import threading
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest
from cluster_tools import SMALL, eventually

from oarlock.agents import Learner, ReplayLearner
from oarlock.cluster import remote
from oarlock.cluster.client import JobLostError, NoSlotError
from oarlock.cluster.job import Failure
from oarlock.config import files
from oarlock.config.checking import check
from oarlock.envs import ActionShape, Observation, Step, Team
from oarlock.errors import ClusterError, Interrupted
from oarlock.replay import NStepWindow, ReplayBuffer, SequenceReplayBuffer
from oarlock.replay.sequences import PrioritisedSequenceBuffer
from oarlock.sampling import Experience

TEAM, STEPS = Team(("agent",), (3,), (ActionShape(1),)), 5
JOB, COPY, AGE = range(3)  # an observation's columns


class Job:
    """It has two copies, and notes its weights. Each rollout takes one of its ``permits``."""

    host = "localhost"

    def __init__(self, cluster):
        self.cluster, self.number, self.age = cluster, len(cluster.jobs), 0
        self.rng, self.permits = np.random.default_rng(self.number), threading.Semaphore(0)
        self.orders, self.played, self.fate, self.closed_envs = 0, [], None, False

    def call(self, seconds, _, method, *arguments):
        self.closed_envs |= method == "close"
        if method != "collect":
            return (TEAM, False, False) if method == "start" else None
        self.weights = arguments[0] or self.weights
        self.orders += 1
        while not self.permits.acquire(timeout=0.005):
            self.cluster.check()
            if self.fate == "dies":
                raise JobLostError("died")
            if self.fate:
                return self.fate
        self.played.append(rollout := [self.step() for _ in range(arguments[2])])
        return rollout, [np.ones(1) for each in rollout for ended in each.step.ended if ended]

    def step(self):
        obs, after = (
            Observation(np.float32([[self.number, copy, age] for copy in range(2)]))
            for age in (self.age, self.age + 1)
        )
        self.age += 1
        ended, reward = self.rng.random(2) < 0.15, self.rng.random((2, 1), np.float32)
        if self.rng.random() < 0.3:
            obs = obs._replace(mask=self.rng.random((2, 1)) < 0.5)
        step = Step(after, reward, ended[:, None] & (reward < 0.5), ended, after)
        return Experience(obs, reward, step, {"weights": np.full(2, self.weights["version"])})

    def close(self):
        self.fate = "dies"


class Cluster:
    def __init__(self, slots):
        self.jobs, self.free, self.fault, self.lock = [], slots, None, threading.Lock()

    def new_job(self, *_):
        with self.lock:
            if not self.free:
                raise NoSlotError
            self.free -= 1
            self.jobs.append(Job(self))
            return self.jobs[-1]

    def await_slot(self):
        self.check()
        time.sleep(0.005)

    def check(self):
        if self.fault:
            raise ClusterError(self.fault)

    def close(self):
        self.fault = "closed"

    interrupt = close


class Idle(Learner):
    def update(self, rollout):
        return []


class Run:
    def __init__(self, keys, cluster, learner):
        self.cluster, self.jobs, self.learner, self.version = cluster, cluster.jobs, learner, 0
        learner.agent.acting_weights = lambda: {"version": self.version}
        self.workers = remote.RemoteWorkers(check(files.merge({}, keys)), learner, TEAM, 0)

    def round(self, *allowed, steps=STEPS):
        """Lets these jobs finish a rollout. Gives the jobs behind the round's, and their lags."""
        for number in allowed:
            self.jobs[number].permits.release()
        self.rollout, self.returns = self.workers.collect(steps)
        self.learner.update(self.rollout)
        first, self.version = self.rollout[0], self.version + 1
        lags = self.version - 1 - first.notes["weights"][::2]
        return [*zip(first.obs.values[::2, JOB].tolist(), lags.tolist(), strict=True)]

    def orders(self):
        return sum(job.orders for job in self.jobs)

    def close(self):
        for job in self.jobs:
            job.permits.release(99)
        self.workers.close()


def agent():
    return SimpleNamespace(steps=0, reads_state=False, replayed_notes=())


@pytest.fixture
def start(monkeypatch):
    def started(slots=None, learner=None, **settings):
        cluster = Cluster(slots or settings["workers"])
        monkeypatch.setattr(remote, "Connection", lambda *_: cluster)
        keys = SMALL | {"algorithm": "ddpg" if learner else "impala", "cluster": settings}
        return stack.enter_context(closing(Run(keys, cluster, learner or Idle(agent(), STEPS))))

    with ExitStack() as stack:
        yield started


def test_nobody_waits_for_a_slow_worker_and_what_is_too_stale_is_dropped(start, caplog):
    run = start(workers=2, max_lag=3)
    assert [run.round(0) for _ in range(3)] == [[(0, 0)], [(0, 1)], [(0, 1)]]
    assert run.round(1) == [(1, 3)]
    for _ in range(3):
        assert run.round(0)[0][0] == 0
    assert run.workers.metrics()["cluster/max_lag"] == 3
    assert run.round(1, 1) in ([(1, 0)], [(1, 1)])  # the first of the two lagged by 4
    line = run.workers.metrics()
    assert (line["cluster/dropped"], line["cluster/workers"]) == (1, 2)
    assert [rate > 0 for name, rate in line.items() if "steps_per" in name].count(True) == 1
    assert "lags by 4 rounds, and is dropped" in caplog.text


def test_a_slow_learner_slows_the_workers_and_is_named_as_the_limit(start):
    run = start(workers=3, queue=4)
    for job in run.jobs:
        job.permits.release(999)
    for taken in range(1, 12):
        ((_, lag),) = run.round()
        eventually(lambda taken=taken: run.orders() >= taken + 3 + 4)
        time.sleep(0.02)
        assert run.orders() == taken + 3 + 4
    assert lag == 7
    assert all(job.orders >= 3 for job in run.jobs)
    assert run.workers.meter.summary()[-1].endswith("the limit is the learner.")
    run.close()
    assert all(job.closed_envs for job in run.jobs)


def test_slow_workers_are_named_as_the_limit_and_the_last_round_is_cut_to_fit(start):
    run = start(workers=2, batch=3)
    for _ in range(2):
        threading.Timer(0.1, run.jobs[1].permits.release, [3]).start()
        assert [job for job, _ in run.round(steps=4)] == [1, 1, 1]
        assert (len(run.rollout), len(run.rollout[0].action), run.workers.copies) == (4, 6, 3)
        assert len(run.returns) == sum(each.step.ended.sum() for each in run.rollout)
    run.workers.metrics()
    assert run.workers.meter.limit == "workers"


def test_a_slot_that_appears_is_used_and_a_loss_costs_only_the_rollout_under_way(start, caplog):
    run = start(slots=1, workers=3)
    assert "1 of 3 workers are sampling" in caplog.text
    run.round(0, 0, 0)
    eventually(lambda: run.jobs[0].orders == 4)
    run.jobs[0].fate = "dies"
    eventually(lambda: "died, and will be replaced. 0 of 3" in caplog.text)
    assert [run.round()[0][0] for _ in range(2)] == [0, 0]
    run.cluster.free = 3
    eventually(lambda: "3 of 3 workers are sampling" in caplog.text)
    assert [run.round(job)[0][0] for job in (3, 1, 2)] == [3, 1, 2]
    assert run.workers.state_dict() == {"workers": []}


@pytest.mark.parametrize("fault", ["signal", "master", "env"])
def test_a_wait_for_rollouts_ends_at_a_signal_a_lost_master_or_an_exception(start, fault):
    def check_stop():
        if fault == "signal":
            raise Interrupted("told to stop")
        run.cluster.fault = "was lost" if fault == "master" else None
        run.jobs[1].fate = Failure("it jammed", blames_input=False) if fault == "env" else None

    run = start(workers=2)
    run.workers.check_stop = check_stop
    text = {"signal": "told to stop", "master": "was lost", "env": "it jammed"}[fault]
    with pytest.raises((Interrupted, ClusterError), match=text):
        run.round()


REPLAYS = {
    "n-step": lambda: {"replay": ReplayBuffer(999, 0), "window": NStepWindow(7, 0.9)},
    "sequences": lambda: {"replay": SequenceReplayBuffer(999, 7, 0)},
    "prioritised sequences": lambda: {"replay": PrioritisedSequenceBuffer(999, 7, seed=0)},
}


def contents(replay):
    """Each transition or sequence that can be drawn, as bytes."""
    rows = replay.sample(2000)
    axis = int("valid" in rows)
    rows = [np.moveaxis(rows[name], axis, 0) for name in sorted(rows.keys() - {"weight"})]
    return set(map(bytes, np.hstack([x.reshape(2000, -1) for x in rows], dtype=np.float32)))


@pytest.mark.parametrize("kind", REPLAYS)
def test_a_replay_holds_what_each_worker_alone_would_have_given_it(start, kind):
    """Returns and sequences are longer than a rollout, and end only with an episode or a job."""

    def learner():
        return ReplayLearner(agent(), batch_size=1, warmup_steps=1, **REPLAYS[kind]())

    run = start(workers=2, lockstep=False, rollout_steps=STEPS, learner=learner())
    for job in (0, 1, 1, 0, 1, 0, 0):
        run.round(job)
    run.jobs[0].fate, run.cluster.free = "dies", 1
    eventually(lambda: len(run.jobs) == 3)
    for job in (2, 1, 2, 2, 1):
        run.round(job)
    for worker in range(2):
        run.learner.follow(worker, goes_on=False)

    expected = set()
    for job in run.jobs:
        alone = learner()
        alone.update([each for rollout in job.played for each in rollout])
        alone.regroup()
        expected |= contents(alone.replay)
    assert len(run.learner.replay) == 12 * STEPS * 2
    assert contents(run.learner.replay) == expected


def test_a_learner_that_knows_only_regroup_hears_of_each_change_of_copies(start):
    run, heard = start(workers=2), []
    run.learner.regroup = lambda: heard.append(run.version)
    for job in (0, 0, 1, 1, 1, 0):
        run.round(job)
    assert heard == [0, 2, 5]
