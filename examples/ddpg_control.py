"""DDPG on a Gymnasium control task: Model, Algorithm and Agent by hand, and a loop of our own.

python examples/ddpg_control.py --env Pendulum-v1
"""

import argparse

import numpy as np

import oarlock
from oarlock.agents import DDPGAgent, GaussianNoise
from oarlock.algorithms import DDPG
from oarlock.envs import make_envs
from oarlock.models import DDPGModel
from oarlock.replay import ReplayBuffer
from oarlock.sampling import evaluate

WARMUP_STEPS = 1000
BATCH_SIZE = 128


def main() -> None:
    parser = argparse.ArgumentParser(description="DDPG on a Gymnasium control task.")
    parser.add_argument("--env", default="Pendulum-v1")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--train_total_steps", type=lambda text: int(float(text)), default=15_000)
    parser.add_argument("--test_every_steps", type=lambda text: int(float(text)), default=2500)
    args = parser.parse_args()

    oarlock.configure(threads=1)
    try:
        env, test_envs = make_envs(args.env), make_envs(args.env, copies=5)
    except oarlock.InputError as error:
        parser.error(str(error))
    seeds = np.random.SeedSequence(args.seed).spawn(4)
    model = DDPGModel(env.team, hidden=(128, 128), seed=seeds[0])
    algorithm = DDPG(model, gamma=0.99, tau=0.01, actor_lr=1e-3, critic_lr=1e-3, seed=seeds[1])
    agent = DDPGAgent(algorithm, noise=GaussianNoise(0.1), warmup_steps=WARMUP_STEPS, seed=seeds[2])
    replay = ReplayBuffer(1_000_000, seed=seeds[3])

    obs = env.reset(args.seed)
    for steps in range(1, args.train_total_steps + 1):
        action = agent.sample(obs.values)
        step = env.step(action)
        # `final` is where the action led, even if the env has been reset since.
        replay.add(obs.values, action, step.reward, step.final.values, step.terminated)
        obs = step.obs
        if steps > WARMUP_STEPS:
            agent.learn(**replay.sample(BATCH_SIZE))
        if steps % args.test_every_steps == 0 or steps == args.train_total_steps:
            score = evaluate(agent.exploit, test_envs, episodes=5, seed=args.seed + 1)
            print(f"step {steps:>7,}  return {score['return']:.1f}", flush=True)


if __name__ == "__main__":
    main()
