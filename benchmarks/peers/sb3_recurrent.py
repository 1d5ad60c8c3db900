"""Steps a second of sb3-contrib's RecurrentPPO at the sizes of examples/memory-cartpole.yaml.

It has an LSTM where Oarlock has a GRU, and its dense layer after it, not before. Runs on one
thread, in the venv that requirements.txt beside it describes.
"""

import argparse
import sys
from pathlib import Path

import harness


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=harness.positive, default=2048, help="a multiple of 512")
    flags = parser.parse_args()
    harness.use_threads(1)
    sys.path.append(str(Path(__file__).parents[2] / "examples"))

    import hidden_velocity
    import torch
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)
    torch.set_num_interop_threads(1)
    envs = make_vec_env(lambda: hidden_velocity.make("CartPole-v1"), 16)
    network = {"net_arch": [32], "lstm_hidden_size": 32, "activation_fn": torch.nn.ReLU}
    network["optimizer_kwargs"] = {"fused": True}
    sizes = {"n_steps": 32, "batch_size": 256, "n_epochs": 8}
    model = RecurrentPPO(
        "MlpLstmPolicy", envs, policy_kwargs=network, seed=0, device="cpu", **sizes
    )
    model.learn(512)
    harness.report(
        lambda steps: model.learn(steps, reset_num_timesteps=False),
        flags.steps,
        ["sb3-contrib", "torch", "gymnasium", "numpy"],
    )


if __name__ == "__main__":
    main()
