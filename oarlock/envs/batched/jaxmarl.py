"""JaxMARL's envs. Its interface leaves out time limits and wins, so each family gives its own."""

import inspect
import io
import sys
import warnings
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from oarlock.envs.batched.jax_batch import JaxEnv, Outcome, View
from oarlock.envs.options import check_options, construct
from oarlock.errors import InputError, suggest

# As it is imported, it puts back Python's first streams, and then prints, which would spoil --json.
with patch.multiple(sys, stdout=io.StringIO(), __stdout__=io.StringIO(), stderr=sys.stderr):
    import jaxmarl
    from jaxmarl import environments
    from jaxmarl.environments import spaces as their_spaces
    from jaxmarl.environments.smax.smax_env import MAP_NAME_TO_SCENARIO


class JaxMarlEnv(JaxEnv):
    """Any env of JaxMARL's. Every end counts as a termination, unless a subclass knows better."""

    is_team = True

    def __init__(self, env: Any) -> None:
        self.env, self.agents = env, list(env.agents)
        self.action_spaces = {name: _as_space(env.action_space(name)) for name in self.agents}

    def reset(self, key: jax.Array) -> tuple[Any, View]:
        obs, state = self.env.reset(key)
        return state, self._view(obs, state)

    def step(self, key: jax.Array, state: Any, action: Any) -> tuple[Any, View, Outcome]:
        obs, state, rewards, dones, info = self.env.step_env(key, state, action)
        ended = jnp.asarray(dones["__all__"], bool).reshape(())
        outcome = Outcome(self._stacked(rewards), self._stacked(dones).astype(bool), ended, info)
        return state, self._view(obs, state), self.completed(outcome, state)

    def completed(self, outcome: Outcome, state: Any) -> Outcome:
        """``outcome`` has each agent's ``done`` for ``terminated``."""
        return outcome._replace(terminated=outcome.terminated | outcome.ended)

    def masks(self, state: Any) -> Mapping[str, Any] | None:
        try:
            return self.env.get_avail_actions(state)
        except NotImplementedError:
            return None

    def _view(self, obs: Mapping[str, Any], state: Any) -> View:
        chooses = all(isinstance(space, spaces.Discrete) for space in self.action_spaces.values())
        masks = self.masks(state) if chooses else None
        mask = None if masks is None else jnp.concatenate([masks[name] for name in self.agents])
        return View([obs[name] for name in self.agents], mask, obs.get("world_state"))

    def _stacked(self, by_agent: Mapping[str, Any]) -> Any:
        return jnp.stack([jnp.reshape(by_agent[name], ()) for name in self.agents])


class Hanabi(JaxMarlEnv):
    def masks(self, state: Any) -> Mapping[str, Any]:
        return self.env.get_legal_moves(state)


class Timed(JaxMarlEnv):
    """An env whose episodes end only at its time limit."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.episode_limit = env.max_steps + 1  # some count their last step, and some do not

    def completed(self, outcome: Outcome, state: Any) -> Outcome:
        return outcome._replace(terminated=jnp.zeros(len(self.agents), bool))


class Overcooked(Timed):
    has_shaped_rewards = True

    def completed(self, outcome: Outcome, state: Any) -> Outcome:
        shaped = self._stacked(outcome.info["shaped_reward"]).astype("float32")
        return super().completed(outcome, state)._replace(shaped_reward=shaped)

    def render(self, state: Any) -> Any:
        from jaxmarl.viz.overcooked_visualizer import OvercookedVisualizer

        margin = self.env.agent_view_size - 2
        grid = np.asarray(state.maze_map)[margin:-margin, margin:-margin]
        cooks = {"agent_dir_idx": state.agent_dir_idx, "agent_inv": state.agent_inv}
        return OvercookedVisualizer._render_grid(grid, **jax.tree.map(np.asarray, cooks))


class OvercookedV2(Overcooked):
    @cached_property
    def _visualizer(self) -> Any:  # JAX compiles its drawing once for each of these
        from jaxmarl.viz.overcooked_v2_visualizer import OvercookedV2Visualizer

        return OvercookedV2Visualizer()

    def render(self, state: Any) -> Any:
        return self._visualizer._render_state(state, self.env.agent_view_size)


class Smax(JaxMarlEnv):
    """Both armies are agents."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.episode_limit = env.max_steps + 1  # it checks its limit before it counts the step

    def battle(self, state: Any) -> Any:
        return state

    def completed(self, outcome: Outcome, state: Any) -> Outcome:
        alive, count = self.battle(state).unit_alive, self.env.num_allies
        allies, enemies = alive[:count].any(), alive[count:].any()
        terminated = outcome.terminated | ~(allies & enemies)
        return outcome._replace(terminated=terminated, success=allies & ~enemies)

    def render(self, state: Any) -> Any:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        battle = jax.tree.map(np.asarray, self.battle(state))
        attacks = dict(zip(self.env.agent_ids, battle.prev_attack_actions, strict=True))
        canvas = FigureCanvasAgg(Figure((6.4, 6.4)))
        half_way = self.env.world_steps_per_env_step // 2  # where it draws the bullets
        axes = canvas.figure.subplots()
        self.env.init_render(axes, (None, battle, attacks), half_way, int(battle.step)).remove()
        canvas.draw()
        return np.array(canvas.buffer_rgba())


class ScriptedEnemySmax(Smax):
    def battle(self, state: Any) -> Any:
        return state.state


_FAMILIES: dict[type, type[JaxMarlEnv]] = {
    environments.HeuristicEnemySMAX: ScriptedEnemySmax,
    environments.SMAX: Smax,
    environments.Overcooked: Overcooked,
    environments.OvercookedV2: OvercookedV2,
    environments.Hanabi: Hanabi,
    environments.SimpleMPE: Timed,
}
# For some envs, an option that names one of a table's entries, and the argument that takes it.
_NAMED: dict[str, tuple[str, str, Mapping[str, Any]]] = {
    "HeuristicEnemySMAX": ("map_name", "scenario", MAP_NAME_TO_SCENARIO),
    "SMAX": ("map_name", "scenario", MAP_NAME_TO_SCENARIO),
    "overcooked": ("layout", "layout", environments.overcooked_layouts),
    "overcooked_v2": ("layout", "layout", environments.overcooked_v2_layouts),
}


def make_jaxmarl(name: str, given: Mapping[str, Any]) -> JaxMarlEnv:
    env_id, options, known = f"jaxmarl:{name}", dict(given), jaxmarl.registered_envs
    if name not in known:
        raise InputError(f"JaxMARL has no env {name!r}. {suggest(name, known)}".strip())
    signature: Any = dict  # any option passes
    if name.endswith("SMAX"):  # the scripted enemy's class hands its other options to this one
        signature = environments.SMAX
        options = check_options(
            env_id, signature, options, also=("map_name", "enemy_shoots", "attack_mode")
        )
        usual = inspect.signature(signature).parameters  # JAX takes no 10 in place of a 10.0
        options |= {
            k: float(x)
            for k, x in options.items()
            if k in usual and type(x) is int and type(usual[k].default) is float
        }
    if name in _NAMED and _NAMED[name][0] in options:
        option, argument, table = _NAMED[name]
        if (entry := str(options.pop(option))) not in table:
            hint = suggest(entry, table) or f"It has {', '.join(table)}."
            raise InputError(f"Env {env_id} has no {option} {entry!r}. {hint}")
        options[argument] = table[entry]
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        try:
            env = construct(env_id, partial(jaxmarl.make, name), signature, options)
        except ImportError as error:
            raise InputError(f"Env {env_id} cannot be loaded: {error}") from error
    family = next((_FAMILIES[base] for base in type(env).__mro__ if base in _FAMILIES), JaxMarlEnv)
    return family(env)


def _as_space(space: Any) -> spaces.Space:
    if isinstance(space, their_spaces.Discrete):
        return spaces.Discrete(int(space.n))
    if isinstance(space, their_spaces.MultiDiscrete):
        return spaces.MultiDiscrete(np.asarray(space.num_categories))
    if isinstance(space, their_spaces.Box):
        low, high = (np.full(space.shape, x, np.float32) for x in (space.low, space.high))
        return spaces.Box(low, high)
    raise InputError(f"JaxMARL's {type(space).__name__} is not supported as an action space.")
