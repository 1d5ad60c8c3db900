"""MADDPG on a particle task: Model, Algorithm and Agent by hand, and a loop of our own.

python examples/maddpg_particles.py --env simple_spread --continuous_actions
python examples/maddpg_particles.py --env simple_spread --continuous_actions --restore --show
"""

import argparse
from pathlib import Path

import oarlock
from oarlock.agents import GaussianNoise, MADDPGAgent, Normaliser
from oarlock.algorithms import MADDPG
from oarlock.envs import make_envs
from oarlock.models import MADDPGModel
from oarlock.replay import ReplayBuffer
from oarlock.sampling import evaluate

COPIES = 50  # envs stepped side by side; the team learns once for each such step
WARMUP_STEPS = 10_000
BATCH_SIZE = 256


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="MADDPG on one of mpe2's scenarios.")
    parser.add_argument("--env", default="simple_speaker_listener")
    parser.add_argument("--continuous_actions", action="store_true")
    parser.add_argument("--max_episodes", type=int, default=25_000)
    parser.add_argument("--test_every_episodes", type=int, default=2500)
    parser.add_argument("--model_dir", type=Path, default=Path("model"))
    parser.add_argument("--restore", action="store_true", help="start from the saved weights")
    parser.add_argument("--show", action="store_true", help="watch the test episodes in a window")
    return parser.parse_args()


def main(args: argparse.Namespace) -> None:
    oarlock.configure(threads=1)
    options = {"continuous_actions": args.continuous_actions}
    envs = make_envs(args.env, COPIES, options)
    shown = {"render_mode": "human"} if args.show else {}
    test_env = make_envs(args.env, 1, options | shown, reference=True)  # mpe2 itself

    model = MADDPGModel(envs.team, hidden=(64, 64), seed=0)
    algorithm = MADDPG(model, gamma=0.85, tau=0.02, critic_lr=2e-3, logit_penalty=2e-3, seed=1)
    agent = MADDPGAgent(
        algorithm,
        noise=GaussianNoise(2.0),
        noise_scale=0.2,  # of that noise, and of the Gumbel noise on discrete actions
        warmup_steps=0 if args.restore else WARMUP_STEPS,
        normaliser=Normaliser(envs.team.obs_size),
        seed=2,
    )
    replay = ReplayBuffer(20_000, seed=3)  # short: old messages no longer mean what they did
    kind = "continuous" if args.continuous_actions else "discrete"
    weights = args.model_dir / f"{args.env}-{kind}.pdparams"

    def test(episodes: int) -> None:
        score = evaluate(agent.exploit, test_env, episodes=3 if args.show else 20, seed=1)
        each = "  ".join(f"{name} {value:.1f}" for name, value in score["per_agent"].items())
        print(f"episode {episodes:>6,}  {each}", flush=True)

    if args.restore:
        agent.restore(weights)
        test(0)
    obs, episodes, tested = envs.reset(seed=0), 0, 0
    while episodes < args.max_episodes:
        action = agent.sample(obs.values)  # [COPIES, the whole team's actions]
        step = envs.step(action)
        replay.add(obs.values, action, step.reward, step.final.values, step.terminated)
        obs, episodes = step.obs, episodes + int(step.ended.sum())
        if agent.steps > WARMUP_STEPS:
            agent.learn(**replay.sample(BATCH_SIZE))
        if episodes >= min(tested + args.test_every_episodes, args.max_episodes):
            tested = episodes
            test(episodes)
            agent.save(weights)
    print(f"The weights are in {weights}")


if __name__ == "__main__":
    try:
        main(parse_flags())
    except oarlock.InputError as error:
        raise SystemExit(f"Error: {error}") from None
