"""Steps copies of an env that is written in JAX, in one compiled call."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from platformdirs import user_cache_path

from oarlock.envs.batch import EnvBatch
from oarlock.envs.checks import as_picture, blame, check_action, check_rewards
from oarlock.envs.codec import Codec
from oarlock.envs.steps import Observation, Step
from oarlock.errors import InputError


def set_up_jax(threads: int) -> None:
    """XLA sizes its pool of threads once in a process, at JAX's first use."""
    if not (logger := logging.getLogger("jax")).level:
        logger.setLevel(logging.WARNING)  # Paddle lowers the root's, and JAX then reports no TPU
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if "PJRT_NPROC" not in os.environ:
        os.environ["PJRT_NPROC"] = str(threads)
        try:
            jax.devices()
        finally:
            del os.environ["PJRT_NPROC"]  # the processes that this one starts choose their own
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(user_cache_path("oarlock") / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


class View(NamedTuple):
    """What the agents of one copy see."""

    obs: Sequence[Any]  # for each agent, an array or a dict of them
    mask: Any = None  # [action_size]
    global_state: Any = None


class Outcome(NamedTuple):
    """What a step of one copy led to."""

    reward: Any  # [agents]
    terminated: Any  # [agents] bool
    ended: Any
    info: Mapping[str, Any]
    shaped_reward: Any = None  # [agents]
    success: Any = None


class JaxEnv(ABC):
    """One copy of an env, as pure functions. ``step`` does not reset."""

    action_spaces: Mapping[str, spaces.Space]
    is_team: bool
    episode_limit: int | None = None
    has_shaped_rewards = False

    @abstractmethod
    def reset(self, key: jax.Array) -> tuple[Any, View]: ...

    @abstractmethod
    def step(self, key: jax.Array, state: Any, action: Any) -> tuple[Any, View, Outcome]: ...

    def render(self, state: Any) -> Any:
        """A picture, or None if the package does not draw this env."""
        return None


class _Position(NamedTuple):
    """Where one copy's episode stands."""

    key: Any  # the episode's
    steps: Any
    state: Any
    obs: Observation


class _Copy(NamedTuple):
    key: Any
    episodes: Any  # how many have ended
    now: _Position
    upcoming: _Position  # the next episode's start, if `is_ready`
    is_ready: Any


def copy_keys(seed: int, copies: int) -> np.ndarray:
    """Episode ``e`` of a copy has the key ``fold_in(its key, e)``.

    From that key, ``fold_in(key, 0)`` resets the env, and ``fold_in(key, t)`` makes step ``t``.
    """
    return np.random.SeedSequence(seed).generate_state(2 * copies).reshape(copies, 2)


class JaxBatch(EnvBatch):
    """With ``state``, observations include the env's global state."""

    def __init__(
        self, env: JaxEnv, name: str, copies: int, time_limit: int | None, state: bool
    ) -> None:
        self.env, self.name, self.copies, self._time_limit = env, name, copies, time_limit
        self.episode_limit = min(filter(None, (time_limit, env.episode_limit)), default=None)
        self.has_shaped_rewards, self._shaping = env.has_shaped_rewards, 0.0
        # These packages often declare a shape that their observations do not have.
        view = jax.eval_shape(env.reset, copy_keys(0, 1)[0])[1]
        if state and view.global_state is None:
            raise InputError(f"Env {name} has no global state, which env.state asks for.")
        both = zip(map(_space_of, view.obs), env.action_spaces.values(), strict=True)
        try:
            self.codec = Codec(
                dict(zip(env.action_spaces, both, strict=True)),
                env.is_team,
                state_size=view.global_state.size if state else 0,
            )
        except InputError as error:
            raise blame(name, error) from None
        self.team = self.codec.team
        if view.mask is not None:
            self.codec.given_masks.update(self.team.names)
        self._reset_all = jax.jit(jax.vmap(self._first_episode))
        self.measure_info(())

    def reset(self, seed: int) -> Observation:
        self._copies = self._reset_all(copy_keys(seed, self.copies))
        return self._checked(jax.tree.map(np.array, self._copies.now.obs))

    def step(self, action: np.ndarray) -> Step:
        check_action(action, self)
        self._copies, *given = self._step_all(self._copies, self.codec.decode_rows(action))
        final, outcome, obs = jax.tree.map(np.array, given)
        check_rewards(outcome.reward, self.team, self.name)
        measures = dict(outcome.info)
        if outcome.success is not None:
            measures["success_rate"] = (outcome.success & outcome.ended).astype(float)
        step = Step(
            *(self._checked(obs), outcome.reward, outcome.terminated, outcome.ended),
            self._checked(final),
            measures=measures,
        )
        if not self._shaping:
            return step
        shaped = outcome.reward + np.float32(self._shaping) * outcome.shaped_reward
        return step._replace(reward=shaped, score=outcome.reward)

    def render(self) -> np.ndarray:
        picture = self.env.render(jax.tree.map(lambda x: x[0], self._copies.now.state))
        if picture is None:
            raise InputError(f"Env {self.name} cannot be watched: it has no picture.")
        return as_picture(picture, self.name)

    def set_attributes(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            if name != "shaping" or not self.has_shaped_rewards:
                hint = " It has only 'shaping'." * self.has_shaped_rewards
                raise InputError(f"Env {self.name}: env.schedule cannot set {name!r}.{hint}")
            self._shaping = value

    def measure_info(self, keys: Sequence[str]) -> None:
        self._step_all = jax.jit(lambda copies, action: self._advance(copies, action, keys))

    def state_dict(self) -> dict[str, Any]:
        return {"arrays": [np.array(x) for x in jax.tree.leaves(self._copies)]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        shapes = jax.eval_shape(self._reset_all, copy_keys(0, self.copies))
        wanted, structure = jax.tree.flatten(shapes)
        if [x.shape for x in state["arrays"]] != [x.shape for x in wanted]:
            raise ValueError(f"the saved state does not fit this version of {self.name}.")
        self._copies = jax.tree.unflatten(structure, [jnp.array(x) for x in state["arrays"]])

    def close(self) -> None:
        self._copies = None

    def _checked(self, obs: Observation) -> Observation:
        try:
            self.codec.check_finite(obs.values)
        except InputError as error:
            raise blame(self.name, error) from None
        assert obs.alive is not None
        return self.codec.only(obs.alive, obs.values, obs.mask, obs.state)

    # The rest is traced by JAX.

    def _observation(self, view: View, alive: Any) -> Observation:
        values = jnp.concatenate([jnp.ravel(x) for x in jax.tree.leaves(list(view.obs))])
        mask = None if view.mask is None else view.mask != 0
        state = jnp.ravel(view.global_state).astype("float32") if self.team.state_size else None
        return Observation(values.astype("float32"), alive, mask, state)

    def _start(self, copy_key: Any, episode: Any) -> _Position:
        key = jax.random.fold_in(copy_key, episode)
        state, view = self.env.reset(jax.random.fold_in(key, 0))
        obs = self._observation(view, jnp.ones(len(self.team), bool))
        return _firmly_typed(_Position(key, 0, state, obs))

    def _first_episode(self, key: Any) -> _Copy:
        start = self._start(key, 0)
        return _firmly_typed(_Copy(key, 0, start, start, False))

    def _move(self, now: _Position, action: Any, keys: Sequence[str]) -> tuple[_Position, Outcome]:
        steps, alive = now.steps + 1, now.obs.alive
        key = jax.random.fold_in(now.key, steps)
        state, view, outcome = self.env.step(key, now.state, action)
        is_cut = steps >= self._time_limit if self._time_limit else jnp.array(False)
        terminated = outcome.terminated & alive & ~is_cut
        alive &= ~terminated
        # A lone agent keeps its last observation even when it terminates.
        obs = self._observation(view, alive | (len(self.team) == 1))
        return _firmly_typed(_Position(now.key, steps, state, obs)), outcome._replace(
            reward=outcome.reward.astype("float32"),
            terminated=terminated,
            ended=outcome.ended | is_cut | ~alive.any(),
            info={f"info/{key}": _mean_at(outcome.info, key) for key in keys},
        )

    def _advance(self, copies: _Copy, action: Any, keys: Sequence[str]) -> tuple[Any, ...]:
        after, outcome = jax.vmap(partial(self._move, keys=keys))(copies.now, action)
        ended = outcome.ended
        # A reset costs as much for one copy as for all. So every copy's next start is made when
        # the first of them is needed.
        is_needed = (ended & ~copies.is_ready).any()
        upcoming = jax.lax.cond(
            is_needed,
            lambda: jax.vmap(self._start)(copies.key, copies.episodes + 1),
            lambda: copies.upcoming,
        )
        now = jax.tree.map(
            lambda new, old: jax.vmap(jnp.where)(ended, new, old.astype(new.dtype)), upcoming, after
        )
        is_ready = (copies.is_ready | is_needed) & ~ended
        copies = _Copy(copies.key, copies.episodes + ended, now, upcoming, is_ready)
        return copies, after.obs, outcome, now.obs


def _firmly_typed(tree: Any) -> Any:
    """JAX compiles again for a weakly typed array, such as one made from a Python number."""
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), tree)


def _mean_at(info: Any, key: str) -> Any:
    for part in key.split("."):
        info = info.get(part) if isinstance(info, Mapping) else None
    parts = [jnp.ravel(x) for x in jax.tree.leaves(info)]
    return jnp.concatenate(parts).astype("float32").mean() if parts else jnp.nan


def _space_of(obs: Any) -> spaces.Space:
    if isinstance(obs, Mapping):  # in the order of jax.tree.leaves
        return spaces.Dict([(key, _space_of(obs[key])) for key in sorted(obs)])
    return spaces.Box(-np.inf, np.inf, obs.shape, np.float32)
