"""Run by test_devices.py: trains with the opaque device as "gpu:0", and prints what it saw."""

import faulthandler
import json
import sys
from pathlib import Path

import oarlock

# isort: split
import numpy as np
import paddle

from oarlock import device
from oarlock.config.checking import ALGORITHMS, check
from oarlock.training import trainer

PROBES = Path(__file__).parents[1] / "probe_envs.py"
# Each algorithm gets those of these that it takes.
ENVS = {
    "continuous": {"id": "Pendulum-v1"},
    "discrete": {"id": "CartPole-v1"},
    "team": {"id": "simple_speaker_listener"},
}
SMALL = {
    **{"hidden": [8], "warmup_steps": 4, "batch_size": 4, "updates_per_step": 0.5},
    **{"rollout_steps": 4, "epochs": 1, "minibatches": 1},
}


def stand_in_for_a_gpu():
    set_device, select = paddle.set_device, paddle.Tensor.index_select
    device.gpu_count = lambda: 1
    paddle.set_device = lambda name: set_device(name.replace("gpu", "opaque"))
    # Paddle's fallback to the CPU for this gradient leaves the index where it was.
    paddle.Tensor.index_select = lambda x, index, axis=0: select(x, index.cpu(), axis)
    trainer.draw_curve = lambda *given: given[-1].touch()


def small(algorithm, env):
    keys = {"algorithm": algorithm, "env": env, "total_steps": 8, "threads": 1}
    known = type(check(keys)).model_fields
    keys |= {"eval": {"episodes": 1, "max_steps": 3}, "log": {"every": 0}}
    return keys | {key: value for key, value in SMALL.items() if key in known}


def place(agent):
    (name,) = {str(parameter.place) for parameter in agent.alg.model.parameters()}
    return "device" if "opaque" in name else "host"


def train_and_resume(keys, out):
    """Where it was and its count of updates, at the end of each of three legs."""
    legs = []
    options = {
        "progress": False,
        "callbacks": [lambda report: legs.append([place(report.agent), report.metrics["updates"]])],
    }
    oarlock.train(keys, {"device": "gpu"}, out=out, **options)
    oarlock.resume(out, {"total_steps": 12}, **options)
    oarlock.resume(out, {"total_steps": 16, "device": "cpu", "kernels": "stock"}, **options)
    return legs


def main(folder):
    stand_in_for_a_gpu()
    seen = {"legs": {}}
    for algorithm in ALGORITHMS:
        for kind, env in ENVS.items():
            out = folder / f"{algorithm}-{kind}"
            try:
                seen["legs"][out.name] = train_and_resume(small(algorithm, env), out)
            except oarlock.InputError:
                if out.exists():  # an env that does not suit is refused before there is a run
                    raise

    frames = small("a2c", {"id": f"{PROBES}:Spot"})
    seen["legs"]["frames"] = train_and_resume(frames, folder / "frames")
    narrow = small("ddpg", ENVS["continuous"])
    seen["auto"] = []
    for name, keys in [
        ("narrow", narrow),
        ("wide", narrow | {"hidden": [512, 512]}),
        ("cnn", frames),
    ]:
        watch = [lambda report: seen["auto"].append(place(report.agent))]
        oarlock.train(keys, out=folder / name, callbacks=watch)

    policies = [oarlock.load(folder / "wide", device=name) for name in ("cpu", "gpu", "auto")]
    seen["loaded"] = [place(policy.agent) for policy in policies]
    seen["actions"] = [float(policy.predict(np.ones(3))[0]) for policy in policies]
    seen["scores"] = [
        oarlock.evaluate(folder / "wide", device=name, sample=True)["return"]
        for name in ("cpu", "gpu")
    ]
    print(json.dumps(seen))


if __name__ == "__main__":
    paddle.disable_signal_handler()
    faulthandler.enable()
    main(Path(sys.argv[1]))
