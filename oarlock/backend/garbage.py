"""Spares Oarlock's own processes the garbage collector's walks through all that Paddle imports."""

import atexit
import gc


def relax() -> None:
    """Saves about a second for each process. Young garbage is collected as often as before."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(_collect_once)


def _collect_once() -> None:
    gc.collect()  # so that a dropped env still flushes its files
    gc.freeze()
