"""Steps a second of AgileRL's MADDPG on mpe2's simple_spread, at the paper's settings.

The learner has one thread. The copies of the env run in AgileRL's worker processes, which may use
the other cores. Runs in the venv that requirements.txt beside it describes.
"""

import argparse

import harness

BATCH = 1024
UPDATE_EVERY = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=harness.positive, default=3000, help="timed env steps")
    parser.add_argument("--copies", type=int, default=20, choices=(1, 2, 4, 5, 10, 20, 25, 50))
    flags = parser.parse_args()
    harness.use_threads(1)

    import mpe2.all_modules
    import torch
    from agilerl.algorithms import MADDPG
    from agilerl.components import data
    from agilerl.components.replay_buffer import ReplayBuffer
    from agilerl.vector.pz_async_vec_env import AsyncPettingZooVecEnv

    torch.set_num_threads(1)
    scenarios = mpe2.all_modules.mpe_environments
    spread = next(module for key, module in scenarios.items() if "simple_spread" in key)
    envs = AsyncPettingZooVecEnv([spread.parallel_env] * flags.copies)
    # Its networks are an encoder and a head. This is their nearest to two plain layers of 64.
    layer = {"hidden_size": [64], "layer_norm": False}
    team = MADDPG(
        [envs.single_observation_space(name) for name in envs.agents],
        [envs.single_action_space(name) for name in envs.agents],
        list(envs.agents),
        vect_noise_dim=flags.copies,
        net_config={"latent_dim": 32, "encoder_config": dict(layer), "head_config": dict(layer)},
        batch_size=BATCH,
        lr_actor=0.01,
    )
    replay, (obs, _) = ReplayBuffer(100_000), envs.reset(seed=0)

    def run(steps: int) -> None:
        nonlocal obs
        for done in range(flags.copies, steps + 1, flags.copies):
            moves, scores = team.get_action(obs)
            seen, reward, ended, _, _ = envs.step(moves)
            fields = {"obs": obs, "action": scores, "reward": reward, "next_obs": seen}
            rows = data.transition_to_tensordict(data.MultiAgentTransition(**fields, done=ended))
            rows.batch_size, obs = torch.Size([flags.copies]), seen
            replay.add(rows)
            if done % UPDATE_EVERY == 0 and len(replay) >= BATCH:
                team.learn(replay.sample(BATCH))

    run((BATCH // UPDATE_EVERY + 2) * UPDATE_EVERY)
    harness.report(run, flags.steps, ["agilerl", "torch", "mpe2", "numpy"])
    envs.close()


if __name__ == "__main__":
    main()
