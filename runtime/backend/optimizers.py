"""The state of Paddle's own optimisers, with each parameter known by its position."""

from collections.abc import Callable
from typing import Any


def state_of(optimizer: Any) -> dict[str, Any]:
    # Until its first step, an optimiser only holds aside the moments that it was given.
    moments = _renamed(
        optimizer._accumulators_holder | optimizer.state_dict(), _positions(optimizer)
    )
    return {"moments": moments, "learning_rate": optimizer._learning_rate}


def load(optimizer: Any, saved: dict[str, Any], restore: Callable[[Any, Any], Any]) -> None:
    """``restore(current, saved)`` gives the learning rate, which may be a scheduler."""
    import paddle

    names = {position: name for name, position in _positions(optimizer).items()}
    moments = _renamed(saved["moments"], names).items()
    optimizer.set_state_dict(
        {k: v if k == "LR_Scheduler" else paddle.to_tensor(v) for k, v in moments}
    )
    optimizer._learning_rate = restore(optimizer._learning_rate, saved["learning_rate"])


def _positions(optimizer: Any) -> dict[str, str]:
    """Paddle names moments after parameters, and those by counters that run through the process."""
    groups = optimizer._parameter_list
    parameters = [p for g in groups for p in (g["params"] if isinstance(g, dict) else [g])]
    return {f"{parameter.name}_": f"#{index}_" for index, parameter in enumerate(parameters)}


def _renamed(moments: dict[str, Any], prefixes: dict[str, str]) -> dict[str, Any]:
    def rename(key: str) -> str:
        old = max((prefix for prefix in prefixes if key.startswith(prefix)), key=len, default="")
        return prefixes.get(old, "") + key.removeprefix(old)

    return {rename(key): value for key, value in moments.items()}
