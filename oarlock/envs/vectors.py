"""Single envs from a factory that may return a Gymnasium VectorEnv."""

from collections.abc import Callable, Generator, Mapping
from itertools import cycle
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from oarlock.errors import InputError


def single_envs(
    make: Callable[[], Any], name: str, tell: Callable[[str], None]
) -> Generator[Any, None, None]:
    """Yields single envs without end. Closing it closes any that were made but not yielded."""
    while True:
        made = make()
        if not isinstance(made, VectorEnv):
            if hasattr(made, "num_envs") and hasattr(made, "step_async"):
                raise InputError(
                    f"Env {name}: a {type(made).__name__} holds several envs. Return one of them, "
                    "and set their number with env.copies."
                )
            yield made
            continue
        are_apart = type(made) in (SyncVectorEnv, AsyncVectorEnv)
        if made.num_envs > 1:
            tell(
                f"Env {name} is a vector of {made.num_envs} envs, and env.copies decides how many "
                "are played."
                + " This one cannot be taken apart, so each copy uses one row of a whole vector: "
                "give it num_envs=1, or return a single env." * (not are_apart)
            )
        if not are_apart:
            yield FirstOfVector(made)
        elif isinstance(made, SyncVectorEnv):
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


class FirstOfVector(gymnasium.Env):
    """A vector's first env. Most vectors can only reset all their envs, so the rest go unused."""

    def __init__(self, env: VectorEnv) -> None:
        self.env, self.metadata, self.render_mode = env, env.metadata, env.render_mode
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        obs, info = self.env.reset(seed=seed, options=options)
        return next(iterate(self.env.observation_space, obs)), _first_info(info)

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, Any]:
        space, count = self.action_space, self.env.num_envs
        blank: Any = create_empty_array(space, count)
        actions = concatenate(space, [action] * count, blank)
        obs, reward, terminated, truncated, infos = self.env.step(actions)
        obs, info = next(iterate(self.env.observation_space, obs)), _first_info(infos)
        if terminated[0] or truncated[0]:  # same-step autoreset puts the final values in info
            obs, info = info.get("final_obs", obs), info.get("final_info", info)
        return obs, reward[0], terminated[0], truncated[0], info

    def render(self) -> Any:
        frames = self.env.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.env.close()


def _first_info(infos: Any) -> dict[str, Any]:
    """The first env's info. A vector's info has an array per key, and a mask under ``_key``."""
    if not isinstance(infos, Mapping):
        return infos[0]
    return {
        key: _first_info(value) if isinstance(value, Mapping) else value[0]
        for key, value in infos.items()
        if infos.get(f"_{key}", [True])[0] and (isinstance(value, Mapping) or np.ndim(value))
    }
