"""Makes full garbage collections rare in Oarlock's processes: they scan all of Paddle's objects."""

import atexit
import gc


def relax() -> None:
    """Saves about a second per process. The young generations are collected as usual."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(_collect_once)


def _collect_once() -> None:
    gc.collect()  # so that a dropped env still flushes its files
    gc.freeze()
