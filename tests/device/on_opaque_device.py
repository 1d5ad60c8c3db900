"""Run by test_devices.py: trains with the opaque device as "gpu:0", and prints what it saw."""

import faulthandler
import json
import sys
from pathlib import Path

import oarlock

# isort: split
import numpy as np
import paddle
from logs import recorded

from oarlock.backend import device
from oarlock.config.checking import ALGORITHMS, config_class
from oarlock.training import trainer

PROBES = Path(__file__).parents[1] / "probe_envs.py"
# Each algorithm gets the first of these that it takes: a team, continuous actions, discrete ones.
ENVS = ("simple_speaker_listener", "Pendulum-v1", "CartPole-v1")
SMALL = {
    **{"hidden": [8], "warmup_steps": 2, "batch_size": 2, "updates_per_step": 0.5},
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
    keys = {"algorithm": algorithm, "env": {"id": env}, "total_steps": 4, "threads": 1}
    known = config_class(algorithm).model_fields
    keys |= {"eval": {"episodes": 1, "max_steps": 1}, "log": {"every": 0}}
    return keys | {key: value for key, value in SMALL.items() if key in known}


def place(agent):
    (name,) = {str(parameter.place) for parameter in agent.alg.model.parameters()}
    return "device" if "opaque" in name else "host"


def train_and_resume(keys, out):
    """Where it was, and its count of updates, after training and after resuming."""
    legs = []
    watch = [lambda report: legs.append([place(report.agent), report.metrics["updates"]])]
    oarlock.train(keys, out=out, callbacks=watch)
    oarlock.resume(out, {"total_steps": 8}, callbacks=watch)
    return legs


def on_the_first_env_that_suits(algorithm, out):
    for index, env in enumerate(ENVS):
        keys = small(algorithm, env) | {"device": "gpu"}
        if config_class(algorithm).needs_data():
            keys["data"] = recorded(keys["env"], out.with_name(f"{algorithm}{index}.npz"))
        try:
            return train_and_resume(keys, out)
        except oarlock.InputError:
            if out.exists():  # an env is refused before there is a run
                raise
    raise AssertionError(f"{algorithm} takes none of {ENVS}.")


def main(folder):
    stand_in_for_a_gpu()
    legs = {name: on_the_first_env_that_suits(name, folder / name) for name in ALGORITHMS}
    legs["frames"] = train_and_resume(small("a2c", f"{PROBES}:Spot"), folder / "frames")
    on_device = {"device": "gpu"}
    more = {"memory": small("mappo", ENVS[0]) | {"recurrent": 4}}
    more["replayed memory"] = small("qmix", ENVS[0]) | {"recurrent": 4, "td_lambda": 0.5}
    more["pooled"] = small("matd3", "simple_tag") | {"critic": "pooled"}
    more["traces"] = small("impala", ENVS[0]) | {"recurrent": 4, "normalise_advantages": True}
    more["extensions"] = small("maddpg", ENVS[0]) | {"ensemble": 2, "infer_policies": True}
    more["replayed frames"] = small("sac", f"{PROBES}:Spot")
    legs |= {name: train_and_resume(keys | on_device, folder / name) for name, keys in more.items()}
    seen = {"legs": legs, "auto": []}
    watch = [lambda report: seen["auto"].append(place(report.agent))]
    for name, hidden in {"narrow": [8], "wide": [512, 512]}.items():
        keys = small("ddpg", "Pendulum-v1") | {"hidden": hidden}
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
