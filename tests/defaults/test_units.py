"""Learning does not depend on the units of rewards, observations or actions."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from logs import recorded

import oarlock
from oarlock.agents import Normaliser
from oarlock.agents.rewards import RewardNormaliser
from oarlock.config.checking import ALGORITHMS, config_class
from oarlock.runs import storage

DISCRETE = {"dqn", "iql", "vdn", "qmix", "qplex", "pqn"}


class Tank(gymnasium.Env):
    """Each agent fills or drains a tank, which pays near its middle and can overflow."""

    def __init__(self, agents=1, discrete=False, pay=1.0, fee=0.0, unit=1.0, zero=0.0, ends=True):
        self.agents, self.discrete, self.ends = agents, discrete, ends
        self.pay, self.fee, self.unit, self.zero = pay, fee, unit, zero
        seen = spaces.Box(-np.inf, np.inf, (2,))
        done = spaces.Discrete(3) if discrete else spaces.Box(zero - unit, zero + unit, (1,))
        self.observation_space, self.action_space = (
            spaces.Tuple([each] * agents) if agents > 1 else each for each in (seen, done)
        )

    def observe(self):
        seen = np.float32([self.level, self.time]) * np.float32(self.unit) + np.float32(self.zero)
        return (seen,) * self.agents if self.agents > 1 else seen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.time = self.np_random.uniform(-1, 1), 0
        return self.observe(), {}

    def step(self, action):
        flows = np.array(action, float)
        flows = flows - 1 if self.discrete else (flows - self.zero) / self.unit
        self.level, self.time = self.level + 0.4 * flows.mean(), self.time + 1
        reward = self.pay * np.exp(-(self.level**2)) + self.fee
        return self.observe(), reward, self.ends and abs(self.level) > 1.5, self.time >= 12, {}


def learned(folder, algorithm, keys=(), **units):
    """The run's score, and the weights of its networks."""
    fields = config_class(algorithm).model_fields
    options = {"agents": 1 + config_class(algorithm).for_teams, "discrete": algorithm in DISCRETE}
    short = {"hidden": [8], "warmup_steps": 64, "batch_size": 8, "rollout_steps": 32, "epochs": 2}
    config = {"algorithm": algorithm, "total_steps": 128, "env": {"kwargs": options | units}}
    config |= {key: value for key, value in short.items() if key in fields} | dict(keys)
    out = folder / str(len(list(folder.iterdir())))
    if config_class(algorithm).needs_data():
        config["data"] = recorded(
            config["env"] | {"id": f"{__file__}:Tank"}, out.with_suffix(".npz")
        )
    run = oarlock.train(config, {"eval.episodes": 2}, env=Tank, out=out, progress=False)
    arrays = storage.read_arrays_and_notes(run.path / "policy.safetensors")[0]
    weights = [x.ravel() for name, x in sorted(arrays.items()) if "normaliser" not in name]
    return run.score, np.concatenate(weights)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.quick("sac", "mappo", "qmix")
def test_the_rewards_scale_changes_nothing(tmp_path, algorithm):
    small, weights = learned(tmp_path, algorithm, pay=2.0**-20)
    large, same = learned(tmp_path, algorithm, pay=2.0**20)
    np.testing.assert_array_equal(weights, same)
    assert large == small * 2.0**40 > 2.0**20  # scores stay in the env's own units


@pytest.mark.parametrize(
    ("algorithm", "key"), [("td3", "normalise_rewards"), ("ppo", "normalise_values")]
)
def test_the_scale_matters_without_normalising(tmp_path, algorithm, key):
    one, other = (learned(tmp_path, algorithm, {key: False}, pay=x)[1] for x in (2**-20, 2**20))
    assert np.abs(one - other).max() > 1e-3


@pytest.mark.parametrize("algorithm", ["sac", "dqn"])
def test_priorities_have_no_unit(tmp_path, algorithm):
    keys = {"replay": {"prioritised": True}, "critic_loss": "huber"}
    one, other = (learned(tmp_path, algorithm, keys, pay=x)[1] for x in (2**-20, 2**20))
    np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("algorithm", ["ddpg", "sac", "dqn", "ppo", "impala", "qmix", "pqn"])
@pytest.mark.quick("sac", "ppo")
def test_the_units_of_observations_and_actions_change_nothing(tmp_path, algorithm):
    weights = learned(tmp_path, algorithm, unit=2.0**-20)[1]
    moved = learned(tmp_path, algorithm, unit=2.0**20, zero=2.0**23)[1]
    np.testing.assert_allclose(weights, moved, atol=2e-4)


@pytest.mark.parametrize("algorithm", ["td3", "dqn", "a2c", "impala", "pqn"])
@pytest.mark.quick("td3", "a2c")
def test_a_constant_reward_changes_nothing_where_no_episode_terminates(tmp_path, algorithm):
    weights, moved = (learned(tmp_path, algorithm, ends=False, fee=x)[1] for x in (0, -256))
    np.testing.assert_allclose(weights, moved, atol=5e-4)


def test_a_column_that_has_never_varied_is_not_magnified():
    normaliser = Normaliser(3)
    normaliser.update(np.float32([[0, 300.1, 1e-9], [0, 300.1, 3e-9]]))
    np.testing.assert_allclose(normaliser(np.float32([[1e-6, 300.2, 4e-9]])), [[0, 0, 2]], 1e-5)


@pytest.mark.parametrize("constant", [-1000, 0, 1000])
def test_centring_moves_every_return_alike(constant):
    """So episodes of different lengths keep their order, and the best policy stays the best."""
    rng, gamma, lengths = np.random.default_rng(0), 0.9, [1, 2, 5, 40]
    reward = constant + rng.normal(size=sum(lengths))
    terminal = np.isin(np.arange(len(reward)), np.cumsum(lengths) - 1)
    centred = RewardNormaliser(1, gamma)(reward, terminal)[:, 0]
    before, after = (
        [gamma ** np.arange(len(x)) @ x for x in np.split(each, np.cumsum(lengths)[:-1])]
        for each in (reward, centred)
    )
    slope, offset = np.polyfit(before, after, 1)
    assert slope > 0
    np.testing.assert_allclose(slope * np.array(before) + offset, after, atol=1e-4)
