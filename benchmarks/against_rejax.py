"""Oarlock on compiled envs, as a ratio to Rejax, which is JAX. Run it on a quiet machine.

    python benchmarks/against_rejax.py PYTHON

PYTHON is that of a venv with `rejax==0.1.3 gymnax==0.0.9`. Both have one core, 64x64 ReLU networks
and no normalisation of observations. ceilings.py says what the last row of a case is.
"""

import argparse
from functools import partial

import ceilings
from speed import HERE, PLAIN_REPLAY, compare, ours, peer, ratio

ENVS = HERE / "fast_envs.py"
PLAIN = "hidden=[64,64] normalise_obs=false"


def ppo(python: str, rounds: int, copies: int, rollout: int, epochs: int, minibatches: int) -> None:
    steps = 819_200 * 2 // epochs
    keys = f"{PLAIN} env.copies={copies} rollout_steps={rollout} {epochs=} {minibatches=} env.id="
    flags = f"--copies {copies} --rollout {rollout} --epochs {epochs} --minibatches {minibatches}"
    sides = {
        "compiled": partial(ours, "ppo-cartpole", steps // 10, steps, f"{keys}{ENVS}:Pendulum"),
        "in NumPy": partial(
            ours, "ppo-cartpole", steps // 10, steps, f"{keys}{ENVS}:NumPyPendulum"
        ),
        "Rejax": partial(peer, "rejax_speed.py", f"ppo --steps {steps} {flags}", python),
        "products alone": partial(ceilings.on_policy, [3, 64, 64, 1], epochs),
    }
    rates = compare(f"PPO, {copies} x {rollout}, {epochs} x {minibatches} updates", sides, rounds)
    print(f"  in NumPy, to Rejax: {ratio(rates, 1, 2)}", flush=True)


def replayed(python: str, rounds: int, algorithm: str) -> None:
    keys = (
        f"{PLAIN} {PLAIN_REPLAY} batch_size=100 warmup_steps=100 updates_per_step=1 env.id={ENVS}"
    )
    if algorithm == "sac":
        own = partial(ours, "sac-pendulum", 1000, steps := 6000, f"{keys}:Pendulum")
        products = partial(ceilings.off_policy, [3, 64, 64, 1], [4, 64, 64, 1], 100, "sac")
    else:
        own = partial(ours, "dqn-cartpole", 2000, steps := 20_000, f"{keys}:CartPole dueling=false")
        products = partial(ceilings.q_learning, [4, 64, 64, 2], 100)
    rejax = partial(peer, "rejax_speed.py", f"{algorithm} --steps {steps} --batch 100", python)
    sides = {"compiled": own, "Rejax": rejax, "products alone": products}
    compare(f"{algorithm.upper()}, one env, an update of 100 rows a step", sides, rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Oarlock's speed as a ratio to Rejax's.")
    parser.add_argument("python")
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    ppo(flags.python, flags.rounds, copies=16, rollout=128, epochs=4, minibatches=8)
    ppo(flags.python, flags.rounds, copies=256, rollout=32, epochs=1, minibatches=4)
    replayed(flags.python, flags.rounds, "sac")
    replayed(flags.python, flags.rounds, "dqn")
