"""Steps a second of PARL's MADDPG on mpe2's simple_spread, at the paper's settings, on one thread.

Organised as PARL's example is: one env, and for each agent a model, an algorithm and a replay
memory of its own. Runs in the project's .venv.
"""

import argparse

import harness

harness.use_threads(1)

import oarlock  # noqa: E402, F401  (makes parl importable)

# isort: split
import mpe2.all_modules  # noqa: E402
import numpy as np  # noqa: E402
import paddle  # noqa: E402
import parl  # noqa: E402

WIDTH = 64
BATCH = 1024
CAPACITY = 100_000
UPDATE_EVERY = 100
SETTINGS = {"gamma": 0.95, "tau": 0.01, "actor_lr": 0.01, "critic_lr": 0.01}


def mlp(inputs: int, outputs: int) -> paddle.nn.Layer:
    linear, relu = paddle.nn.Linear, paddle.nn.ReLU
    return paddle.nn.Sequential(
        linear(inputs, WIDTH), relu(), linear(WIDTH, WIDTH), relu(), linear(WIDTH, outputs)
    )


class ActorCritic(parl.Model):
    """The four methods that parl.algorithms.MADDPG asks of a model."""

    def __init__(self, obs_size: int, actions: int, joint_size: int) -> None:
        super().__init__()
        self.actor = mlp(obs_size, actions)
        self.critic = mlp(joint_size, 1)

    def policy(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.actor(obs)

    def value(self, obs: list[paddle.Tensor], actions: list[paddle.Tensor]) -> paddle.Tensor:
        return self.critic(paddle.concat([*obs, *actions], axis=1)).squeeze(1)

    def get_actor_params(self) -> list[paddle.Tensor]:
        return self.actor.parameters()

    def get_critic_params(self) -> list[paddle.Tensor]:
        return self.critic.parameters()


class Member(parl.Agent):
    """One agent. Acting and targets skip autograd, which can only favour PARL."""

    def __init__(self, algorithm: parl.Algorithm, obs_size: int, actions: int) -> None:
        super().__init__(algorithm)
        self.memory = parl.utils.ReplayMemory(CAPACITY, obs_size, actions)

    def sample(self, obs: np.ndarray) -> np.ndarray:
        with paddle.no_grad():
            return self.alg.sample(paddle.to_tensor(obs[None])).numpy()[0]

    def learn(self, team: list["Member"]) -> None:
        rows = self.memory.make_index(BATCH)
        batches = [member.memory.sample_batch_by_index(rows) for member in team]
        obs, actions, next_obs = (
            [paddle.to_tensor(batch[field]) for batch in batches] for field in (0, 1, 3)
        )
        _, _, reward, _, ended = batches[self.alg.agent_index]
        with paddle.no_grad():
            next_actions = [
                member.alg.sample(seen, use_target_model=True)
                for member, seen in zip(team, next_obs, strict=True)
            ]
            future = self.alg.Q(next_obs, next_actions, use_target_model=True)
            discount = paddle.to_tensor(np.float32(self.alg.gamma) * ~ended)
            target = paddle.to_tensor(reward) + discount * future
        self.alg.learn(obs, actions, target)


class Training:
    def __init__(self) -> None:
        scenarios = mpe2.all_modules.mpe_environments
        spread = next(module for key, module in scenarios.items() if "simple_spread" in key)
        self.env = spread.parallel_env()
        self.obs, _ = self.env.reset(seed=0)
        self.steps = 0
        names = self.env.possible_agents
        spaces = [self.env.action_space(name) for name in names]
        sizes = [(len(self.obs[name]), int(self.env.action_space(name).n)) for name in names]
        self.team = {}
        for index, (name, own) in enumerate(zip(names, sizes, strict=True)):
            model = ActorCritic(*own, joint_size=sum(map(sum, sizes)))
            algorithm = parl.algorithms.MADDPG(model, index, spaces, **SETTINGS)
            self.team[name] = Member(algorithm, *own)

    def run(self, steps: int) -> None:
        members = list(self.team.values())
        for _ in range(steps):
            soft = {name: member.sample(self.obs[name]) for name, member in self.team.items()}
            moves = {name: int(action.argmax()) for name, action in soft.items()}
            obs, rewards, ended, _, _ = self.env.step(moves)
            for name, member in self.team.items():
                row = self.obs[name], soft[name], rewards[name], obs[name], ended[name]
                member.memory.append(*row)
            self.obs = obs if self.env.agents else self.env.reset()[0]
            self.steps += 1
            if self.steps % UPDATE_EVERY == 0 and self.steps >= BATCH:
                for member in members:
                    member.learn(members)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=harness.positive, default=5000, help="timed env steps")
    steps = parser.parse_args().steps
    if steps % UPDATE_EVERY:
        parser.error(f"--steps must be a multiple of {UPDATE_EVERY}, to time whole updates")
    paddle.set_device("cpu")
    paddle.seed(0)
    np.random.seed(0)  # noqa: NPY002  (PARL's replay draws from the global generator)
    training = Training()
    # Enough to fill a batch, and to make the first updates, which allocate Adam's state.
    training.run((BATCH // UPDATE_EVERY + 2) * UPDATE_EVERY)
    harness.report(training.run, steps, ["parl", "mpe2", "numpy"], paddle=paddle.__version__)


if __name__ == "__main__":
    main()
