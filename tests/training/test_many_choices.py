"""Memory grows with the choices of a discrete action, and no faster."""

import tracemalloc

import gymnasium
import pytest

import oarlock

KEYS = {
    "ppo": {"rollout_steps": 8, "epochs": 1, "minibatches": 1},
    "ddpg": {"warmup_steps": 6, "batch_size": 4},
}


class Choices(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(2)
    action_space = gymnasium.spaces.Discrete(30_000)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 1, action / 30_000, True, False, {}


@pytest.mark.parametrize("algorithm", KEYS)
def test_thirty_thousand_choices_take_megabytes_and_not_gigabytes(tmp_path, algorithm):
    keys = {"algorithm": algorithm, "total_steps": 8, "hidden": [4], "eval.episodes": 1}
    oarlock.train(keys | KEYS[algorithm], {"env.id": "CartPole-v1"}, out=tmp_path / "warm")
    tracemalloc.start()
    try:
        run = oarlock.train(keys | KEYS[algorithm], env=Choices, out=tmp_path / "run")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert run.metrics[-1]["updates"]
    assert peak < 360e6  # a tenth of a table of each choice against each
