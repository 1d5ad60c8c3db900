"""Single envs from a factory that may return a loop over several."""

from collections.abc import Callable, Generator
from itertools import cycle
from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from oarlock.errors import InputError


def single_envs(make: Callable[[], Any], name: str) -> Generator[Any, None, None]:
    """Yields single envs without end. Closing it closes any that were made but not yielded."""
    while True:
        made = make()
        if isinstance(made, SyncVectorEnv):
            spare, made.envs = made.envs[::-1], []
            try:
                while spare:
                    yield spare.pop()
            finally:
                for env in spare:
                    env.close()
        elif isinstance(made, AsyncVectorEnv):
            made.close()
            yield from (function() for function in cycle(made.env_fns))
        elif hasattr(made, "num_envs") and hasattr(made, "step_async"):
            raise InputError(
                f"Env {name}: a {type(made).__name__} holds several envs. Return one of them, "
                "and set their number with env.copies."
            )
        else:
            yield made
