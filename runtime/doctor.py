"""``oarlock doctor``: tries each thing that training needs, and prints what it finds."""

import platform
from collections.abc import Callable

from oarlock.versions import installed_versions


def examine() -> bool:
    """Whether every check passed."""
    print(f"{platform.system()} on {platform.machine()}")
    print(", ".join(f"{name} {version}" for name, version in installed_versions().items()))
    checks: dict[str, Callable[[], str]] = {
        "Paddle": _paddle,
        "PARL": _parl,
        "kernels": _kernels,
        "envs": _envs,
    }
    healthy = True
    for name, check in checks.items():
        try:
            print(f"ok      {name}: {check()}")
        except Exception as error:  # a broken installation can raise anything
            print(f"FAILED  {name}: {type(error).__name__}: {error}")
            healthy = False
    return healthy


def _paddle() -> str:
    if {"paddlepaddle", "paddlepaddle-gpu"} <= installed_versions().keys():
        raise RuntimeError(
            "paddlepaddle and paddlepaddle-gpu share a folder. Uninstall both, and install one."
        )
    from oarlock import device, threads

    counts = f"{threads.core_count()} cores, {device.gpu_count()} GPUs"
    return f"{counts}; device=auto means {device.resolve('auto')}"


def _parl() -> str:
    from oarlock.bridge import bases, hook

    if version := bases.parl_version():
        return f"Model, Algorithm and Agent subclass those of parl {version}"
    return f"not in use, and training does not need it. To add it: {hook.ADD_PARL}"


def _kernels() -> str:
    import numpy as np
    import paddle

    from oarlock import device
    from oarlock.models import MLP

    results = []
    for kernels in ("tuned", "stock"):
        with device.configured("cpu", 1, kernels):
            network = MLP(5, [16], 3, seed=0)
            output = network(device.tensor(np.random.default_rng(0).normal(size=(8, 5))))
            results.append([output, *paddle.grad(output.square().sum(), network.parameters())])
    for tuned, stock in zip(*results, strict=True):
        np.testing.assert_allclose(tuned.numpy(), stock.numpy(), atol=1e-4)
    return "outputs and gradients agree with stock Paddle"


def _envs() -> str:
    from contextlib import closing

    import numpy as np

    from oarlock.envs import make_envs

    for name in ("Pendulum-v1", "simple_spread", "pong"):
        with closing(make_envs(name, reference=True)) as envs:
            envs.reset(0)
            envs.step(np.zeros((1, envs.team.action_size), np.float32))
    return "Gymnasium, mpe2 and ale-py step"
