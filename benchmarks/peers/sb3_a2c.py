"""Steps a second of Stable-Baselines3's A2C on Pong: the Nature network, 16 copies x 5 steps.

Runs in the venv that requirements.txt beside it describes.
"""

import harness


def main() -> None:
    flags = harness.a2c_flags(__doc__)
    harness.use_threads(flags.threads)

    import ale_py  # noqa: F401  (registers the games)
    import torch
    from stable_baselines3 import A2C
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

    torch.set_num_threads(flags.threads)
    kind = SubprocVecEnv if flags.processes else DummyVecEnv
    options = {"start_method": "fork"} if flags.processes else {}
    envs = make_atari_env(
        "PongNoFrameskip-v4", flags.copies, seed=0, vec_env_cls=kind, vec_env_kwargs=options
    )
    model = A2C("CnnPolicy", VecFrameStack(envs, 4), n_steps=flags.rollout, device="cpu", seed=0)
    model.learn(3 * flags.copies * flags.rollout)
    harness.report(
        lambda steps: model.learn(steps, reset_num_timesteps=False),
        flags.steps,
        ["stable-baselines3", "torch", "ale-py", "gymnasium", "numpy"],
    )
    envs.close()


if __name__ == "__main__":
    main()
