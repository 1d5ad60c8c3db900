"""A2C on an Atari game: Model, Algorithm and Agent by hand, and a loop of our own.

python examples/a2c_atari.py --env PongNoFrameskip-v4 --max_sample_steps 1e7
"""

import argparse
import os
from collections import deque

import numpy as np

import oarlock
from oarlock.agents import A2CAgent, generalised_advantages
from oarlock.algorithms import A2C
from oarlock.envs import make_envs
from oarlock.models import AtariModel
from oarlock.schedules import linear

COPIES, ROLLOUT_STEPS = 16, 20
GAMMA, GAE_LAMBDA = 0.99, 1.0
LOG_EVERY = 50 * COPIES * ROLLOUT_STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description="A2C on an Atari game.")
    parser.add_argument("--env", default="PongNoFrameskip-v4")
    parser.add_argument("--max_sample_steps", type=lambda text: int(float(text)), default=10**7)
    args = parser.parse_args()

    threads = min(os.cpu_count() or 1, 8)
    oarlock.configure(threads=threads)
    try:
        envs = make_envs(args.env, COPIES, threads=threads)
    except oarlock.InputError as error:
        parser.error(str(error))
    if envs.team.frame_shape is None:
        parser.error(f"{args.env} gives no frames.")
    model = AtariModel(envs.team.action_size, envs.team.frame_shape, seed=0)
    rate = linear(0.001, 0, args.max_sample_steps)
    agent = A2CAgent(A2C(model, vf_loss_coeff=0.5), learning_rate=rate, entropy_bonus=0.01, seed=1)

    obs, one_hot = envs.reset(seed=0).values, np.eye(envs.team.action_size)
    playing, scores = np.zeros(COPIES), deque(maxlen=20)
    while agent.steps < args.max_sample_steps:
        rollout = []
        for _ in range(ROLLOUT_STEPS):
            actions, values = agent.sample(obs)
            step = envs.step(one_hot[actions])
            # At a time limit, what the game would still have paid is added to the last reward.
            reward, stop = step.reward[:, 0].copy(), step.terminated[:, 0] | step.ended
            if (cut := step.ended & ~step.terminated[:, 0]).any():
                reward[cut] += GAMMA * agent.value(step.final.values[cut])
            rollout.append((obs, actions, values, reward, stop))
            obs = step.obs.values
            playing += step.points[:, 0]  # the true score, not the clipped reward
            scores.extend(playing[step.ended])
            playing[step.ended] = 0

        frames, actions, values, rewards, stops = map(np.array, zip(*rollout, strict=True))
        next_values = np.vstack([values[1:], agent.value(obs)])
        advantages = generalised_advantages(
            rewards, values, next_values, stops, stops, GAMMA, GAE_LAMBDA
        )
        losses = agent.learn(
            np.concatenate(frames),
            actions.ravel(),
            advantages.ravel(),
            (advantages + values).ravel(),
        )
        if agent.steps % LOG_EVERY == 0 or agent.steps >= args.max_sample_steps:
            score = f"{np.mean(scores):.1f}" if scores else "no game over yet"
            print(
                f"step {agent.steps:>10,}  loss {losses.total_loss:8.2f}  score {score}", flush=True
            )


if __name__ == "__main__":
    main()
