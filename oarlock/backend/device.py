"""Process-wide settings: the device, the choice of kernels, and the thread count."""

import ctypes
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np
import paddle
import scipy.linalg.cython_blas  # noqa: F401 (loads the kernels' BLAS, so that it can be limited)
from threadpoolctl import ThreadpoolController

from oarlock.backend import threads as pool
from oarlock.backend.private import CAN_TRACE
from oarlock.errors import InputError

CompileMode = Literal["auto"] | bool

# Below this many weights, GPU launch overhead is assumed to exceed the CPU's compute time.
GPU_WEIGHTS = 500_000

_CPU = paddle.CPUPlace()
_place = paddle.framework._current_expected_place()
_on_cpu = isinstance(_place, paddle.CPUPlace)
_tuned = True
_compile: CompileMode = "auto"
#: The ``compile`` setting, or False where compiling is unavailable. Read on every method call.
compiling: CompileMode = CAN_TRACE and _on_cpu and _compile


class MissingDeviceError(InputError):
    """A GPU was asked for that this machine does not have."""


def gpu_count() -> int:
    if not paddle.device.is_compiled_with_cuda():
        return 0
    try:
        return int(paddle.device.cuda.device_count())
    except (OSError, RuntimeError, ValueError):  # a GPU build on a machine with no driver
        return 0


def resolve(device: str) -> str:
    """Turns ``auto``, ``cpu``, ``gpu`` or ``gpu:N`` into a device that this machine has."""
    if device == "auto":
        return "gpu:0" if gpu_count() else "cpu"
    if device == "cpu":
        return device
    match = re.fullmatch(r"gpu(?::(\d+))?", device)
    if not match:
        raise InputError(f"device must be auto, cpu or gpu:N, not {device!r}.")
    index, count = int(match[1] or 0), gpu_count()
    if index < count:
        return f"gpu:{index}"
    if not paddle.device.is_compiled_with_cuda():
        reason = "this Paddle is the CPU build"
    else:
        reason = f"Paddle finds {count} GPUs here"
    raise MissingDeviceError(f"device={device} is not available: {reason}. Use device=cpu.")


def choose(device: str, build_model: Callable[[], paddle.nn.Layer]) -> tuple[str, str | None]:
    """Like ``resolve``, but ``auto`` picks a GPU only if the model should be faster there.

    Returns the device, and the reason if there was a choice. The model is built only to inspect it.
    """
    if device != "auto" or not gpu_count():
        return resolve(device), None
    with placed("cpu"):
        model = build_model()
    shapes = [parameter.shape for parameter in model.parameters()]
    weights = sum(map(math.prod, shapes))
    # A 2-D convolution's weight has four axes, so this also finds those in custom layers.
    if any(len(shape) > 3 for shape in shapes) or any(
        isinstance(layer, paddle.nn.Conv1D) for layer in model.sublayers()
    ):
        return "gpu:0", "the model has convolutions"
    if weights >= GPU_WEIGHTS:
        return "gpu:0", f"the model has {weights:,} weights"
    return "cpu", f"a model of {weights:,} weights should be faster there than with device=gpu"


def configure(
    device: str = "auto", threads: int = 1, kernels: str = "tuned", compile: CompileMode = "auto"
) -> str:
    """Sets up this process, before any model is built, and returns the device chosen.

    ``threads`` limits Paddle's pools, every BLAS and our own. ``kernels="stock"`` runs on a CPU
    the stock Paddle operators that a GPU always uses. ``compile`` is as the config key.
    """
    return _configure(ThreadpoolController(), device, threads, kernels, compile)


def _configure(
    libraries: ThreadpoolController, device: str, threads: int, kernels: str, compile: CompileMode
) -> str:
    if compile != "auto" and not isinstance(compile, bool):
        raise InputError(f"compile must be 'auto', True or False, not {compile!r}.")
    if kernels not in ("tuned", "stock"):
        raise InputError(f"kernels must be tuned or stock, not {kernels!r}.")
    if threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}.")
    device = resolve(device)
    _choose(paddle.set_device(device), device == "cpu", kernels == "tuned", compile)
    paddle.base.core.set_num_threads(threads)
    libraries.limit(limits=threads)
    pool.resize(threads, libraries)
    return device


def _choose(place: object, on_cpu: bool, tuned: bool, compile: CompileMode) -> None:
    global _place, _on_cpu, _tuned, _compile, compiling
    _place, _on_cpu, _tuned, _compile = place, on_cpu, tuned, compile
    compiling = CAN_TRACE and on_cpu and tuned and compile


def turn_off_compiling() -> None:
    """As ``configure(compile=False)``, but the device and the threads stay as they are."""
    _choose(_place, _on_cpu, _tuned, False)


@contextmanager
def configured(
    device: str, threads: int, kernels: str, compile: CompileMode = "auto"
) -> Iterator[None]:
    """Applies ``configure`` within a ``with`` block, then restores the previous settings."""
    before, name, count = (_place, _on_cpu, _tuned, _compile), paddle.get_device(), pool.count()
    libraries = ThreadpoolController()  # the search for them is slow, so it is made once
    with libraries.limit(limits=None):
        try:
            _configure(libraries, device, threads, kernels, compile)
            yield
        finally:
            _choose(*before)
            paddle.set_device(name)
            pool.resize(count, libraries)


@contextmanager
def placed(device: str) -> Iterator[None]:
    """Puts new tensors on a resolved device for the length of a block, and changes nothing else."""
    before, name = (_place, _on_cpu), paddle.get_device()
    _choose(paddle.set_device(device), device == "cpu", _tuned, _compile)
    try:
        yield
    finally:
        _choose(*before, _tuned, _compile)
        paddle.set_device(name)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds Paddle's generators for a block, and then puts them back as they were."""
    before = {}
    for name in {"cpu", paddle.get_device()}:
        with placed(name):  # naming the device in these calls fails in Paddle 2.6 and 3.0
            before[name] = paddle.get_rng_state()
    paddle.seed(seed)
    try:
        yield
    finally:
        for name, state in before.items():
            with placed(name):
                paddle.set_rng_state(state)


def uses_kernels() -> bool:
    return _tuned


def on_cpu() -> bool:
    return _on_cpu


def tensor(array: np.ndarray) -> paddle.Tensor:
    """A float32 copy on the device; on a CPU, in a quarter of the time of paddle.to_tensor."""
    if array is None:  # NumPy would convert None to NaN
        raise TypeError("Expected an array, not None.")
    if not paddle.in_dynamic_mode():  # a method is being traced, and `array` may be a traced value
        is_data = isinstance(array, np.ndarray | np.generic | list | tuple)
        return paddle.to_tensor(np.asarray(array, np.float32) if is_data else array, "float32")
    values = np.ascontiguousarray(array, np.float32)
    if not (_on_cpu and values.size):
        return paddle.to_tensor(values, place=_place)
    result = empty(list(values.shape))
    ctypes.memmove(result.data_ptr(), values.ctypes.data, values.nbytes)
    return result


def frames(array: np.ndarray) -> paddle.Tensor:
    """A copy on the device that stays uint8."""
    return paddle.to_tensor(np.asarray(array, np.uint8), place=_place)


def zeros(shape: list[int]) -> paddle.Tensor:
    """Float32 zeros in main memory, without the argument checks that cost paddle.zeros 10 us."""
    return paddle._C_ops.full(shape, 0.0, paddle.float32, _CPU)


def empty(shape: list[int]) -> paddle.Tensor:
    return paddle._C_ops.empty(shape, paddle.float32, _CPU)
