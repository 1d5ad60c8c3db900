"""A person plays one agent of a game, in a terminal."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from oarlock.envs import EnvBatch, Observation
from oarlock.envs.adapter import Adapter
from oarlock.envs.inverse import observations
from oarlock.envs.observations import MASK_KEY
from oarlock.envs.shaping import unshaped
from oarlock.envs.wrappers import layers
from oarlock.errors import InputError, readable
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.joint_policy import together
from oarlock.sampling.player import Act, start_episodes

MARKS = "XO"  # of the planes of a board


class Person:
    """Shows only what its agent may know. The env can give ``describe(agent)`` for that.

    It can also give ``describe_action(agent, action)``, a move's name.
    """

    def __init__(self, envs: EnvBatch, agent: int, ask: Callable[[str], str]) -> None:
        self._envs, self._agent, self._ask = envs, agent, ask
        self._key, self._space = envs.codec.keys[agent], envs.codec._actions[agent].space
        if not isinstance(self._space, spaces.Discrete):
            raise InputError(
                f"A person chooses among Discrete actions, and {self._key!r} has {self._space}."
            )
        plain = unshaped(envs)
        self._layers = layers(plain.envs[0]) if isinstance(plain, Adapter) else []

    def __call__(self, obs: Observation) -> np.ndarray:
        team = self._envs.team
        action, own = np.zeros((1, team.action_size), np.float32), team.action_slices[self._agent]
        if obs.alive is not None and not obs.alive[0, self._agent]:
            return action
        allowed = np.ones(self._space.n, bool) if obs.mask is None else obs.mask[0, own]
        print(f"\n{self._position(obs, allowed)}")
        moves = {int(x + self._space.start): x for x in np.flatnonzero(allowed)}
        names = {move: self._told("describe_action", self._key, move) or "" for move in moves}
        print("Moves:", ", ".join(f"{x} {name}".strip() for x, name in names.items()))
        while True:
            answer = self._ask(f"Your move as {team.names[self._agent]}").strip().lower()
            by_number = [x for x in moves if answer == str(x)]
            if chosen := by_number or [x for x in moves if answer and answer == names[x].lower()]:
                action[0, own.start + moves[chosen[0]]] = 1
                return action
            print(f"{answer!r} is not a legal move. Type one of those above, or Ctrl-C to stop.")

    def show_end(self) -> None:
        told = self._told("describe", self._key)
        text = _seen_as_text(self._layers[0].observe(self._key)) if told is None else told
        print(f"\n{text.rstrip()}")

    def _position(self, obs: Observation, allowed: np.ndarray) -> str:
        if (told := self._told("describe", self._key)) is not None:
            return told.rstrip()
        (seen,) = observations(self._envs.codec, self._agent, obs.values, allowed[None])
        return _seen_as_text(seen)

    def _told(self, method: str, *arguments: Any) -> str | None:
        for layer in self._layers:
            if method in dir(layer):
                return str(getattr(layer, method)(*arguments))
        return None


def _seen_as_text(seen: Any) -> str:
    parts = seen if isinstance(seen, dict) else {"observation": seen}
    return "\n".join(f"{key}:\n{_as_text(x)}" for key, x in parts.items() if key != MASK_KEY)


def _as_text(value: Any) -> str:
    """A board of two planes of flags is drawn with a mark for each plane."""
    array = np.asarray(value)
    if array.ndim != 3 or array.shape[2] != len(MARKS) or not np.isin(array, (0, 1)).all():
        return str(value)
    cells = np.where(array.any(axis=2), np.array([*MARKS])[array.argmax(axis=2)], ".")
    return "\n".join(map(" ".join, cells))


def play_against(
    policy: Act, envs: EnvBatch, agent: int, seed: int, ask: Callable[[str], str]
) -> None:
    """One game, in ``envs``, which is one copy."""
    team, is_person = envs.team, np.arange(len(envs.team)) == agent
    act = together(team, [(~is_person, policy), (is_person, person := Person(envs, agent, ask))])
    envs.before_reset = person.show_end
    obs, returns, ended = envs.reset(seed), np.zeros(len(team)), False
    start_episodes(act)
    while not ended:
        step = envs.step(act(mask_absent(team, obs)))
        obs, returns, ended = step.obs, returns + step.points[0], bool(step.ended[0])
    each = ", ".join(f"{name} {readable(x)}" for name, x in zip(team.names, returns, strict=True))
    lead = returns[agent] - returns[~is_person].max(initial=-np.inf)
    verdict = "You win." if lead > 0 else "You lose." if lead < 0 else "It is a draw."
    if len(set(returns)) == 1 and returns[0]:  # the players were paid as a team
        verdict = "The game is over."
    print(f"\n{verdict} Returns: {each}" if len(team) > 1 else f"\nReturn: {readable(returns[0])}")
