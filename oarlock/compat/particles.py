"""mpe2's scenarios in the form of PettingZoo 1.17, for which PARL's ``MAenv`` was written."""

from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np

from oarlock.envs.mpe import mpe_modules, scenario_name


class OldScenarios:
    """Stands in for ``pettingzoo.mpe``. Any version of a scenario gives the installed one."""

    def __getattr__(self, name: str) -> SimpleNamespace:
        module = mpe_modules().get(scenario_name(name))
        if module is None:
            raise AttributeError(name)
        return SimpleNamespace(parallel_env=lambda **kw: OldParallelEnv(module.parallel_env(**kw)))


class OldParallelEnv(gymnasium.Env):
    """The old API: ``reset`` returns only observations; ``done`` is terminated or truncated."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_spaces = {
            name: env.observation_space(name) for name in env.possible_agents
        }
        self.action_spaces = {name: env.action_space(name) for name in env.possible_agents}

    def reset(self, **kwargs: Any) -> Any:
        return self.env.reset(**kwargs)[0]

    def step(self, actions: dict[str, Any]) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(
            {
                name: np.asarray(action, np.float32) if np.ndim(action) else int(action)
                for name, action in actions.items()
            }
        )
        return obs, reward, {name: terminated[name] or truncated[name] for name in obs}, info

    def render(self, mode: str = "human") -> None:
        world = self.env.unwrapped  # the old API sets the mode here, not at construction
        world.render_mode = mode
        return world.render()

    def close(self) -> None:
        self.env.close()
