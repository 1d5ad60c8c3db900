"""Where tensors live, which kernels run, and on how many threads: one choice for the process."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np
import paddle
import scipy.linalg.cython_blas  # noqa: F401 (loads the kernels' BLAS, so that it can be limited)
import threadpoolctl

from oarlock import threads as pool
from oarlock.errors import InputError

CompileMode = Literal["auto"] | bool

_CPU = paddle.CPUPlace()
_place = paddle.framework._current_expected_place()
_on_cpu = isinstance(_place, paddle.CPUPlace)
_tuned = True
_compile: CompileMode = "auto"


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
        reason = "this Paddle is the CPU build (`make setup GPU=1` installs the other)"
    else:
        reason = f"Paddle finds {count} GPUs here"
    raise InputError(f"device={device} is not available: {reason}. Use device=cpu.")


def configure(
    device: str = "auto", threads: int = 1, kernels: str = "tuned", compile: CompileMode = "auto"
) -> str:
    """Sets up this process, before any model is built, and returns the device chosen.

    ``threads`` limits Paddle's pools, every BLAS and our own. ``kernels="stock"`` runs on a CPU
    the stock Paddle operators that a GPU always uses. ``compile`` is as the config key.
    """
    global _place, _on_cpu, _tuned, _compile
    if compile != "auto" and not isinstance(compile, bool):
        raise InputError(f"compile must be 'auto', True or False, not {compile!r}.")
    if kernels not in ("tuned", "stock"):
        raise InputError(f"kernels must be tuned or stock, not {kernels!r}.")
    if threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}.")
    device = resolve(device)
    _place, _on_cpu, _tuned = paddle.set_device(device), device == "cpu", kernels == "tuned"
    _compile = compile
    paddle.base.core.set_num_threads(threads)
    threadpoolctl.threadpool_limits(threads)
    pool.resize(threads)
    return device


@contextmanager
def configured(
    device: str, threads: int, kernels: str, compile: CompileMode = "auto"
) -> Iterator[None]:
    """``configure`` for the length of a block."""
    global _place, _on_cpu, _tuned, _compile
    before, name, count = (_place, _on_cpu, _tuned, _compile), paddle.get_device(), pool.count()
    with threadpoolctl.threadpool_limits(None):
        try:
            configure(device, threads, kernels, compile)
            yield
        finally:
            _place, _on_cpu, _tuned, _compile = before
            paddle.set_device(name)
            pool.resize(count)


def uses_kernels() -> bool:
    return _tuned


def compile_mode() -> CompileMode:
    return _compile


def on_cpu() -> bool:
    return _on_cpu


def tensor(array: np.ndarray) -> paddle.Tensor:
    """A float32 copy on the device; on a CPU, in a quarter of the time of paddle.to_tensor."""
    if array is None:  # NumPy would make a NaN of it
        raise TypeError("Expected an array, not None.")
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
