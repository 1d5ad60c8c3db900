"""Steps a second of PARL's A2C on Pong, with the layers of its example's model.

It samples in process, on ale-py's native vector env. That is faster than the example's wrappers
and spares it xparl's round trips. Runs in the project's .venv.
"""

import harness

FLAGS = harness.a2c_flags(__doc__)
harness.use_threads(FLAGS.threads)

import oarlock  # noqa: E402, F401  (makes parl importable)

# isort: split
import numpy as np  # noqa: E402
import paddle  # noqa: E402
import parl  # noqa: E402
from ale_py.vector_env import AtariVectorEnv  # noqa: E402
from paddle import nn  # noqa: E402

GAMMA = 0.99


class PaddedNature(parl.Model):
    """The Nature network, padded so that 9x9 reaches the dense layer."""

    def __init__(self, actions: int) -> None:
        super().__init__()
        layers = []
        for shape in ((4, 32, 8, 4, 1), (32, 64, 4, 2, 2), (64, 64, 3, 1, 0)):
            layers += [nn.Conv2D(*shape), nn.ReLU()]
        self.trunk = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 81, 512), nn.ReLU())
        self.actor, self.critic = nn.Linear(512, actions), nn.Linear(512, 1)

    def policy(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.actor(self.trunk(obs / 255))

    def value(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.critic(self.trunk(obs / 255)).squeeze(1)

    def policy_and_value(self, obs: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        features = self.trunk(obs / 255)
        return self.actor(features), self.critic(features).squeeze(1)


class Training:
    def __init__(self) -> None:
        self.envs = AtariVectorEnv(
            "pong", FLAGS.copies, num_threads=FLAGS.threads, autoreset_mode="SameStep"
        )
        model = PaddedNature(int(self.envs.single_action_space.n))
        self.algorithm = parl.algorithms.A2C(model, vf_loss_coeff=0.5)
        self.frames = self.envs.reset(seed=0)[0]
        self.rng = np.random.default_rng(0)

    def run(self, steps: int) -> None:
        for _ in range(steps // (FLAGS.copies * FLAGS.rollout)):
            with paddle.no_grad():
                rollout = [self._step() for _ in range(FLAGS.rollout)]
                later = self.algorithm.value(_floats(self.frames)).numpy()
            frames, actions, values, rewards, ended = map(np.stack, zip(*rollout, strict=True))
            returns = np.empty_like(values)
            for step in reversed(range(FLAGS.rollout)):
                returns[step] = later = rewards[step] + GAMMA * later * ~ended[step]
            self.algorithm.learn(
                _floats(np.concatenate(frames)),
                paddle.to_tensor(actions.ravel(), "int64"),
                _floats((returns - values).ravel()),
                _floats(returns.ravel()),
                1e-3,
                -0.01,
            )

    def _step(self) -> tuple[np.ndarray, ...]:
        frames = self.frames
        chances, values = (x.numpy() for x in self.algorithm.prob_and_value(_floats(frames)))
        actions = (chances / self.rng.exponential(size=chances.shape)).argmax(axis=1)
        self.frames, rewards, over, out_of_time, _ = self.envs.step(actions)
        return frames, actions, values, rewards, over | out_of_time


def _floats(array: np.ndarray) -> paddle.Tensor:
    return paddle.to_tensor(array.astype(np.float32))


if __name__ == "__main__":
    paddle.set_device("cpu")
    paddle.base.core.set_num_threads(FLAGS.threads)
    paddle.seed(0)
    training = Training()
    training.run(2 * FLAGS.copies * FLAGS.rollout)
    harness.report(training.run, FLAGS.steps, ["parl", "ale-py"], paddle=paddle.__version__)
