"""VMAS's scenarios, which step all their copies in Torch."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
import vmas
from vmas.simulator.environment import Environment

from oarlock.envs.batch import EnvBatch
from oarlock.envs.checks import as_picture, blame, check_action, check_rewards
from oarlock.envs.codec import Codec
from oarlock.envs.old_gym import as_space
from oarlock.envs.options import as_meant, construct
from oarlock.envs.steps import Observation, Step
from oarlock.errors import InputError, suggest

MAX_STEPS = 100  # most scenarios never end by themselves
_OURS = {"num_envs", "seed", "device", "wrapper", "dict_spaces", "terminated_truncated"}


class VmasBatch(EnvBatch):
    def __init__(
        self,
        scenario: str,
        copies: int,
        options: Mapping[str, Any],
        threads: int,
        time_limit: int | None,
        state: bool,
    ) -> None:
        self.name, self.copies = f"vmas:{scenario}", copies
        known = [*vmas.scenarios, *vmas.mpe_scenarios, *vmas.debug_scenarios]
        if scenario not in known:
            hint = suggest(scenario, known)
            raise InputError(f"VMAS has no scenario {scenario!r}. {hint}".strip())
        if state:
            raise InputError(f"Env {self.name} has no global state, which env.state asks for.")
        for key in _OURS & options.keys():
            raise InputError(f"Env {self.name}: Oarlock sets {key}. Take it out of env.kwargs.")
        torch.set_num_threads(threads)
        options = as_meant(vmas.make_env, {"max_steps": time_limit or MAX_STEPS, **options})
        self.episode_limit = min(filter(None, (time_limit, options["max_steps"])), default=None)
        self._generators = list(Environment.vmas_random_state)
        make = partial(vmas.make_env, scenario, copies, dict_spaces=True, terminated_truncated=True)
        with self._own_generators():
            options |= {"max_steps": self.episode_limit, "seed": 0}
            self.env = construct(self.name, make, vmas.make_env, options)
        seen, done = self.env.observation_space, self.env.action_space
        names = [agent.name for agent in self.env.agents]
        self.codec = Codec({x: (as_space(seen[x]), as_space(done[x])) for x in names}, by_name=True)
        self.team = self.codec.team
        self._info_keys: Sequence[str] = ()

    def reset(self, seed: int) -> Observation:
        with self._own_generators():
            return self._observation(self.env.reset(seed=seed % 2**32))

    def step(self, action: np.ndarray) -> Step:
        check_action(action, self)
        actions = {name: torch.tensor(x) for name, x in self.codec.decode_rows(action).items()}
        with self._own_generators():
            seen, rewards, terminal, truncated, infos = self.env.step(actions)
            obs = final = self._observation(seen)
            ended = (terminal | truncated).numpy()
            if ended.any():
                obs = self._observation(self._restart(ended))
                obs.values[~ended] = final.values[~ended]  # a second look would draw new noise
        reward = np.stack([rewards[name].numpy() for name in self.team.names], 1, dtype=np.float32)
        check_rewards(reward, self.team, self.name)
        terminated = terminal.numpy()[:, None].repeat(len(self.team), axis=1)
        final = self.codec.only(~terminated, final.values, None)
        measures = {f"info/{key}": self._mean_of(infos, key) for key in self._info_keys}
        return Step(obs, reward, terminated, ended, final, measures=measures)

    def render(self) -> np.ndarray:
        try:
            return as_picture(self.env.render(mode="rgb_array"), self.name)
        except InputError:
            raise
        except Exception as error:  # pyglet has no one class for a missing screen or OpenGL
            raise InputError(
                f"Env {self.name} cannot be watched: VMAS needs OpenGL and a screen, or xvfb-run "
                f"({type(error).__name__}: {error})."
            ) from error

    def measure_info(self, keys: Sequence[str]) -> None:
        self._info_keys = keys

    def state_dict(self) -> dict[str, Any]:
        raise TypeError("VMAS has no saved state.")

    def _restart(self, ended: np.ndarray) -> Any:
        if ended.all():
            return self.env.reset()
        *others, last = np.flatnonzero(ended).tolist()
        for copy in others:
            self.env.reset_at(copy, return_observations=False)
        return self.env.reset_at(last)

    def _observation(self, seen: Mapping[str, Any]) -> Observation:
        try:
            return Observation(self.codec.stacked_rows([seen[x] for x in self.team.names]))
        except InputError as error:
            raise blame(self.name, error) from None

    def _mean_of(self, infos: Mapping[str, Any], key: str) -> np.ndarray:
        given = [info[key].reshape(self.copies, -1) for info in infos.values() if key in info]
        return np.hstack(given).mean(axis=1) if given else np.full(self.copies, np.nan)

    @contextmanager
    def _own_generators(self) -> Iterator[None]:
        """All of VMAS's envs share one random state, so an evaluation would reseed training."""
        shared = Environment.vmas_random_state
        before, shared[:] = list(shared), self._generators
        try:
            yield
        finally:
            self._generators, shared[:] = list(shared), before
