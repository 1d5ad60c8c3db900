"""``oarlock doctor``: tries each thing that training needs, and prints what it finds."""

import platform
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from oarlock.runs.versions import installed_versions

_DENSE = {"algorithm": "ddpg", "env": {"id": "Pendulum-v1"}, "total_steps": 100, "hidden": [16]}
_DENSE |= {"warmup_steps": 8, "batch_size": 8, "critic_lr": 0.03}  # a wrong update shows at once
_CONVOLUTIONAL = {"algorithm": "a2c", "env": {"id": "pong"}, "total_steps": 100, "hidden": [16]}
_CONVOLUTIONAL |= {"rollout_steps": 2, "learning_rate": 1e-5}  # or rounding would grow
_REINSTALL = "pip uninstall paddlepaddle paddlepaddle-gpu, and then install the one that you want."


def examine() -> bool:
    """Whether every check passed."""
    print(f"{platform.system()} on {platform.machine()}")
    print(", ".join(f"{name} {version}" for name, version in installed_versions().items()))
    if not _passes("Paddle", _paddle):
        return False
    from oarlock.backend.device import gpu_count

    devices = ["cpu", *(f"gpu:{index}" for index in range(gpu_count()))]
    checks = {"PARL": _parl, "envs": _envs} | {name: partial(_updates, name) for name in devices}
    passed = [_passes(name, check) for name, check in checks.items()]
    return all(passed)


def _passes(name: str, check: Callable[[], str]) -> bool:
    try:
        print(f"ok      {name}: {check()}", flush=True)  # a GPU's fault can end the process
    except Exception as error:  # a broken installation can raise anything
        print(f"FAILED  {name}: {type(error).__name__}: {error}", flush=True)
        return False
    return True


def _paddle() -> str:
    builds = [name for name in installed_versions() if name.startswith("paddlepaddle")]
    if len(builds) > 1:
        raise RuntimeError(
            f"{' and '.join(builds)} are both installed, and one has overwritten the other. "
            f"Run {_REINSTALL}"
        )
    try:
        from paddle import device
    except ImportError as error:  # as after uninstalling just one of two
        raise RuntimeError(f"it cannot be imported ({error}). Run {_REINSTALL}") from error
    from oarlock.backend import threads
    from oarlock.backend.device import gpu_count

    cores = f"{threads.core_count()} cores"
    if not device.is_compiled_with_cuda():
        return f"the CPU build, on {cores}"
    if not gpu_count():
        return f"the GPU build, which finds no GPU (does nvidia-smi?), on {cores}"
    return f"the GPU build, on {gpu_count()} GPUs and {cores}"


def _parl() -> str:
    from oarlock.bridge import bases, hook

    if version := bases.parl_version():
        return f"Model, Algorithm and Agent subclass those of parl {version}"
    return f"not in use, and training does not need it. To add it: {hook.ADD_PARL}"


def _updates(name: str) -> str:
    """Trains for a few updates on the device, and again in stock Paddle on the CPU."""
    import numpy as np

    # A GPU's convolutions come from cuDNN, which is installed apart and can be missing.
    for keys in (_DENSE,) if name == "cpu" else (_DENSE, _CONVOLUTIONAL):
        losses, oracle = _losses(keys, name, "tuned"), _losses(keys, "cpu", "stock")
        if not np.allclose(losses, oracle, rtol=0.02, atol=1e-3):  # a GPU may multiply in TF32
            raise RuntimeError(f"the losses of {keys['algorithm']} are {losses}, not {oracle}.")
    return "the losses of real updates agree with stock Paddle's on the CPU"


def _losses(keys: dict[str, Any], name: str, kernels: str) -> list[float]:
    from oarlock.backend import device
    from oarlock.config.checking import check
    from oarlock.envs import make_envs
    from oarlock.sampling.worker import Worker
    from oarlock.training.trainer import build_learner

    config, losses = check(keys), list[float]()
    with (
        device.configured(name, 1, kernels, "auto" if kernels == "tuned" else False),
        closing(make_envs(config.env.id, 1, config.env.kwargs)) as envs,
    ):
        learner = build_learner(config, envs.team, ())
        worker = Worker(envs, learner.agent, 0)
        while learner.updates < 4:
            rollout = worker.collect(learner.rollout_steps)[0]
            losses += [loss for update in learner.update(rollout) for loss in update.values()]
    return losses


def _envs() -> str:
    import numpy as np

    from oarlock.envs import make_envs

    for name in ("Pendulum-v1", "simple_spread", "pong"):
        with closing(make_envs(name, reference=True)) as envs:
            envs.reset(0)
            envs.step(np.zeros((1, envs.team.action_size), np.float32))
    return "Gymnasium, mpe2 and ale-py step"
