"""Steps a second of Stable-Baselines3 on Pendulum-v1, on one thread.

Runs in the venv that requirements.txt beside it describes.
"""

import harness


def main() -> None:
    flags = harness.pendulum_flags(__doc__)
    harness.use_threads(1)

    import stable_baselines3
    import torch

    torch.set_num_threads(1)
    torch.set_num_interop_threads(1)
    # Fused Adam is not the default, but takes one argument and is a tenth faster at width 256.
    network = {"activation_fn": torch.nn.ReLU, "optimizer_kwargs": {"fused": True}}
    model = harness.warmed_up(stable_baselines3, flags, **network)
    harness.report(
        lambda steps: model.learn(steps, reset_num_timesteps=False),
        flags.steps,
        ["stable-baselines3", "torch", "gymnasium", "numpy"],
    )


if __name__ == "__main__":
    main()
