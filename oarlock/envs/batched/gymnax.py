"""gymnax's envs."""

from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments.spaces import gymnax_space_to_gym_space

from oarlock.envs.batched.jax_batch import JaxEnv, Outcome, View
from oarlock.envs.options import as_kind, check_options, construct
from oarlock.errors import InputError, suggest


class GymnaxEnv(JaxEnv):
    """An option is a field of the env's ``EnvParams``, or else an argument of its class."""

    is_team = False

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        known, env_id = gymnax.registered_envs, f"gymnax:{name}"
        if name not in known:
            raise InputError(f"gymnax has no env {name!r}. {suggest(name, known)}".strip())
        env, params = gymnax.make(name)
        usual = {field.name: getattr(params, field.name) for field in fields(params)}
        given = check_options(env_id, type(env), options, also=usual)
        own = {key: value for key, value in given.items() if key not in usual}
        self.env, params = construct(env_id, partial(gymnax.make, name), type(env), own)
        self.params = params.replace(
            **{k: as_kind(x, type(usual[k]).__name__) for k, x in given.items() if k in usual}
        )
        self.episode_limit = int(self.params.max_steps_in_episode)
        space = self.env.action_space(self.params)
        self.action_spaces = {"agent": gymnax_space_to_gym_space(space)}

    def reset(self, key: jax.Array) -> tuple[Any, View]:
        obs, state = self.env.reset_env(key, self.params)
        return state, View([obs])

    def step(self, key: jax.Array, state: Any, action: Any) -> tuple[Any, View, Outcome]:
        obs, state, reward, terminated, info = self.env.step_env(key, state, action, self.params)
        terminated = jnp.asarray(terminated, bool).reshape(1)
        ended = terminated[0] | self.env.is_truncated(state, self.params)
        return state, View([obs]), Outcome(jnp.reshape(reward, 1), terminated, ended, info)

    def render(self, state: Any) -> Any:
        from gymnax.visualize import Visualizer
        from matplotlib import pyplot

        drawing = Visualizer(self.env, self.params, [state])
        try:
            drawing.init()
            if not drawing.ax.has_data():
                return None
            drawing.fig.canvas.draw()
            return np.array(drawing.fig.canvas.buffer_rgba())
        finally:
            pyplot.close(drawing.fig)
