"""Steps a second of JaxMARL's own MAPPO on SMAX's 2s3z, on one core. Compiling is not timed.

    python jaxmarl_mappo.py CHECKOUT STEPS

Its baselines are not in its package, so this takes a checkout of github.com/FLAIROx/JaxMARL. It
runs in a venv with jaxmarl==0.2.0, distrax, optax, hydra-core and wandb, and needs Linux.
"""

import os
import runpy
import sys
from pathlib import Path

import harness


def main() -> None:
    folder, steps = Path(sys.argv[1], "baselines", "MAPPO"), int(sys.argv[2])
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    harness.use_threads(1)

    import jax
    import wandb
    from omegaconf import OmegaConf

    wandb.init(mode="disabled")
    config = OmegaConf.to_container(
        OmegaConf.load(folder / "config/mappo_homogenous_rnn_smax.yaml")
    )
    make_train = runpy.run_path(str(folder / "mappo_rnn_smax.py"))["make_train"]
    key = jax.random.PRNGKey(0)
    train = jax.jit(make_train(config | {"TOTAL_TIMESTEPS": steps})).lower(key).compile()
    harness.report(lambda _: jax.block_until_ready(train(key)), steps, ["jaxmarl", "jax"])


if __name__ == "__main__":
    main()
