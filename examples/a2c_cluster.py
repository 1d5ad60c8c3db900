"""A2C that samples on an xparl cluster: a private one, or the one at --master_address.

python examples/a2c_cluster.py --workers 2

oarlock cluster start --port 8010 --cpus 2
python examples/a2c_cluster.py --master_address localhost:8010 --config a2c-pong
"""

import argparse

import oarlock


def main() -> None:
    parser = argparse.ArgumentParser(description="A2C that samples on an xparl cluster.")
    parser.add_argument("--master_address", help="HOST:PORT; by default, a private cluster")
    parser.add_argument("--key", help="the cluster's key file, if it is not in its usual place")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--config", default="a2c-cartpole")
    parser.add_argument("--env", help="by default, the config's")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--train_total_steps", type=lambda text: int(float(text)))
    parser.add_argument("--out", help="by default, a new folder under runs/")
    args = parser.parse_args()

    overrides = {
        "cluster.workers": args.workers,
        "cluster.address": args.master_address,
        "cluster.key": args.key,
        "env.id": args.env,
        "seed": args.seed,
        "total_steps": args.train_total_steps,
    }
    given = {key: value for key, value in overrides.items() if value is not None}
    try:
        run = oarlock.train(args.config, given, out=args.out)
    except oarlock.InputError as error:
        parser.error(str(error))
    print(f"return {run.score:.1f} after {run.metrics[-1]['step']:,} steps, in {run.path}")


if __name__ == "__main__":
    main()
