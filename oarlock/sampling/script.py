"""Scripted agents: a user's function plays them, using the env's native spaces."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.envs import Observation
from oarlock.envs.codec import Codec
from oarlock.envs.inverse import action_rows, observations
from oarlock.envs.shaping import stacked
from oarlock.errors import InputError
from oarlock.imports import import_attribute

OPTIONS = ("agent", "action_mask", "rng")  # passed to a script that has a parameter of that name


class Script:
    """Calls ``name`` for each of the ``chosen`` agents that is present, in each row.

    ``codec`` is that of the unstacked env. With ``frame_stack`` > 1, the script gets only the
    newest observation.
    """

    def __init__(
        self,
        name: str,
        search: Sequence[Path],
        chosen: np.ndarray,
        codec: Codec,
        frame_stack: int,
        rng: np.random.Generator,
    ) -> None:
        self._name, self._search, self._codec, self._rng = name, search, codec, rng
        self._agents = np.flatnonzero(chosen).tolist()
        self._newest: Any = slice(None)
        if frame_stack > 1:
            self._newest = stacked(codec, frame_stack)[1].argsort()[-codec.team.obs_size :]

    @cached_property
    def _function(self) -> tuple[Callable[..., Any], list[str]]:
        """Imported lazily, so a policy that plays only the other agents does not need it."""
        return import_script(self._name, self._search)

    def __call__(self, obs: Observation) -> np.ndarray:
        team, values = self._codec.team, obs.values[:, self._newest]
        action = np.zeros((len(values), team.action_size), np.float32)
        mask = np.ones(action.shape, bool) if obs.mask is None else obs.mask
        for agent in self._agents:
            rows: Any = slice(None) if obs.alive is None else obs.alive[:, agent]
            if len(own := values[rows]):
                columns = team.action_slices[agent]
                action[rows, columns] = self._act(agent, own, mask[rows, columns])
        return action

    def _act(self, agent: int, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        codec, (function, wanted) = self._codec, self._function
        actions, name = codec._actions[agent], codec.team.names[agent]
        flags, given = mask[:, actions.shape.continuous :], []
        try:
            for observation, allowed in zip(
                observations(codec, agent, values, flags), flags.astype(np.int8), strict=True
            ):
                offered = {"agent": codec.keys[agent], "action_mask": allowed, "rng": self._rng}
                given.append(function(observation, **{key: offered[key] for key in wanted}))
        except Exception as error:
            error.env_name = self._name  # type: ignore[attr-defined]  # or the env gets the blame
            error.add_note(f"This came from {self._name}, as it played {name}.")
            raise
        rows = action_rows(actions, given)
        if rows is None:
            wrong = next(each for each in given if action_rows(actions, [each]) is None)
            raise InputError(
                f"{self._name} gave {name} the action {wrong!r:.80}, which is not in its space, "
                f"{actions.space}."
            )
        for row in np.flatnonzero((rows[:, actions.shape.continuous :] > flags).any(axis=1)):
            raise InputError(
                f"{self._name} gave {name} the action {given[row]!r:.80}, which its mask "
                f"{flags[row].astype(int).tolist()} forbids. A parameter `action_mask` gets that."
            )
        return rows


def import_script(name: str, search: Sequence[Path]) -> tuple[Callable[..., Any], list[str]]:
    """The function, and which of the OPTIONS it takes."""
    function = import_attribute(name, search)
    try:
        if isinstance(function, type):
            raise TypeError("it is a class")
        signature = inspect.signature(function)
        wanted = [key for key in list(signature.parameters)[1:] if key in OPTIONS]
        signature.bind(None, **dict.fromkeys(wanted))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be a function of an observation, which may also take "
            f"{', '.join(OPTIONS)}: {error}."
        ) from None
    return function, wanted
