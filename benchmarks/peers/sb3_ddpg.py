"""Steps a second of Stable-Baselines3's DDPG or TD3 on Pendulum-v1, on one thread.

Runs in the venv that requirements.txt beside it describes.
"""

import harness


def main() -> None:
    flags = harness.ddpg_flags(__doc__)
    harness.use_threads(1)

    import torch
    from stable_baselines3 import DDPG, TD3

    torch.set_num_threads(1)
    torch.set_num_interop_threads(1)
    # Fused Adam is not the default, but takes one argument and is a tenth faster at width 256.
    network = {"net_arch": [flags.width] * 2, "optimizer_kwargs": {"fused": True}}
    model = (TD3 if flags.td3 else DDPG)(
        **harness.ddpg_settings(flags.batch), policy_kwargs=network
    )
    model.learn(harness.DDPG_WARM_UP)
    harness.report(
        lambda steps: model.learn(steps, reset_num_timesteps=False),
        flags.steps,
        ["stable-baselines3", "torch", "gymnasium", "numpy"],
    )


if __name__ == "__main__":
    main()
