"""A vector env's episodes are those of its own loop, in each autoreset mode."""

from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers.vector import NormalizeObservation, TransformReward

import oarlock
from oarlock import InputError
from oarlock.config import files
from oarlock.envs import make_envs
from oarlock.sampling.evaluation import evaluate


class Count(gymnasium.Env):
    """Action 2 terminates, and is allowed from the second step. The fourth step truncates."""

    action_space = Discrete(3)
    observation_space = Dict(
        at=Box(0, 9, (2,)), last=Discrete(3), action_mask=Box(0, 1, (3,), np.int8)
    )

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.mark = 0, self.np_random.random()
        return self.seen(0), {}

    def seen(self, last):
        at, mask = np.float32([self.steps, self.mark]), np.int8([1, 1, self.steps > 0])
        return {"at": at, "last": last, "action_mask": mask}

    def step(self, action):
        self.steps += 1
        info = {"is_success": np.bool_(action == 2), "measures": {"moves": 1.0}}
        return self.seen(action), 1.0 + action, action == 2, self.steps == 4, info


def vector(mode, size=3):
    return VectorWrapper(SyncVectorEnv([Count] * size, autoreset_mode=mode))


def choice(mark, steps):
    return int(mark * 1e4 + steps) % (3 if steps else 2)


def alone(seed, count):
    env, steps = Count(), []
    obs, _ = env.reset(seed=seed)
    while len(steps) < count:
        action = choice(obs["at"][1].item(), int(obs["at"][0]))
        after, reward, terminated, truncated, _ = env.step(action)
        final = [*after["at"], *np.eye(3)[action]]
        ends = terminated, terminated or truncated
        steps.append(([*obs["at"]], [*obs["action_mask"]], reward, *ends, final, 1, terminated))
        obs = env.reset()[0] if ends[1] else after
    return steps


MAKERS = [partial(vector, mode) for mode in AutoresetMode] + [lambda: AsyncVectorEnv([Count] * 3)]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("copies", [3, 4])
def test_each_copy_plays_as_its_env_does_alone(make, copies):
    with closing(make_envs(make, copies)) as envs:
        obs, played = envs.reset(5), [[] for _ in range(copies)]
        for _ in range(30):
            chosen = [choice(mark.item(), int(steps)) for steps, mark in obs.values[:, :2]]
            step = envs.step(np.eye(3, dtype=np.float32)[chosen])
            for copy in np.flatnonzero(np.ones(copies) if obs.alive is None else obs.alive):
                seen = [*obs.values[copy, :2]], [*obs.mask[copy]]
                outcome = step.reward[copy, 0], step.terminated[copy, 0], step.ended[copy]
                won = step.measures.get("success_rate", [0] * copies)[copy]
                moves = step.measures["moves"][copy]
                played[copy].append((*seen, *outcome, [*step.final.values[copy]], moves, won))
            obs = step.obs
    seeds = np.random.default_rng(5).integers(2**30, size=2).tolist()
    for copy, steps in enumerate(played):
        assert len(steps) >= 20
        assert steps == alone(seeds[copy // 3] + copy % 3, len(steps))


def test_the_step_that_resets_is_in_no_score_or_stack():
    envs = make_envs(lambda: TransformReward(vector("NextStep"), lambda x: x + 1), 3, frame_stack=2)
    firsts = []

    def act(obs):
        firsts.extend(row for row in obs.values if row[3] and not row[2])
        return np.eye(3, dtype=np.float32)[[0, 0, 0]]

    score = evaluate(act, envs, 9, seed=0)
    assert (score["return"], score["episode_length"]) == (8, 4)
    assert len(firsts) == 9
    assert all((row[:2] == row[2:4]).all() for row in firsts)


def test_num_envs_follows_the_copies_and_a_fixed_size_decides_them(tmp_path):
    (native,) = make_envs(gymnasium.make_vec, 5, {"id": "CartPole-v1"}).vectors
    assert native.num_envs == 5
    keys = {"algorithm": "a2c", "total_steps": 300}
    run = oarlock.train(keys, env=partial(vector, "SameStep", 6), out=tmp_path, progress=False)
    assert files.read(run.path / "config.yaml")["env"]["copies"] == 6


def test_a_mode_that_is_not_declared_is_named():
    def make():
        made = vector("SameStep")
        made.metadata = {"render_modes": []}
        return made

    envs = make_envs(make, 3)
    envs.reset(0)
    with pytest.raises(InputError, match="autoreset_mode"):
        for _ in range(5):
            envs.step(np.eye(3, dtype=np.float32)[[0, 0, 0]])


def test_a_vectors_normaliser_is_left_out():
    plain = partial(gymnasium.make_vec, "CartPole-v1", 2)
    both = make_envs(plain, 2), make_envs(lambda: NormalizeObservation(plain()), 2)
    np.testing.assert_equal(*(envs.reset(0).values for envs in both))


class Pick(gymnasium.Env):
    """One step, so that half of a next-step vector's steps are resets."""

    observation_space = Box(-1, 1, (1,))

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted = self.np_random.choice([-1, 1], 1).astype(np.float32)
        return self.wanted, {}

    def step(self, action):
        return self.wanted, float((np.sum(action) > 0) == (self.wanted[0] > 0)), True, False, {}


@pytest.mark.parametrize(
    ("algorithm", "space"),
    [(name, Discrete(2)) for name in ("ppo", "a2c", "dqn", "pqn")]
    + [(name, Box(-1, 1, (1,))) for name in ("ppo", "sac")],
)
@pytest.mark.quick("ppo-space0", "dqn-*", "sac-*")
def test_it_learns_around_the_steps_that_reset(algorithm, space, tmp_path):
    def make():
        return VectorWrapper(SyncVectorEnv([partial(Pick, space)] * 8))

    keys = {"algorithm": algorithm, "total_steps": 3000, "hidden": [16], "eval.episodes": 40}
    run = oarlock.train(keys, env=make, out=tmp_path, progress=False)
    assert run.metrics[-1]["eval/return"] == 1
