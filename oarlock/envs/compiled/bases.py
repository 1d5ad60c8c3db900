"""The classes from which an env derives in order to be compiled."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium
import numpy as np

if TYPE_CHECKING:
    from pettingzoo import AECEnv


class CompiledEnv(gymnasium.Env):
    """A Gymnasium env whose ``reset`` and ``step`` are compiled for training.

    Its state is in attributes, which hold numbers, or arrays, lists and tuples of a fixed size. It
    draws from ``self.np_random``. Used directly, it is an ordinary ``gymnasium.Env``.
    """


class CompiledGame(ABC):
    """A game of turns, which is compiled as a ``CompiledEnv`` is. The spaces are one player's.

    ``mover`` is the player whose turn it is, from 0. It may also have ``action_masks()``, which
    gives a flag for each of the mover's choices.
    """

    players: int = 2
    mover: int = 0
    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    np_random: np.random.Generator
    metadata: ClassVar[dict[str, Any]] = {}

    @abstractmethod
    def reset(self) -> None:
        """Starts a game, and sets ``mover``."""

    @abstractmethod
    def step(self, action: Any) -> tuple[Any, bool]:
        """Makes a move and sets ``mover``. Gives each player's reward, and if the game is over."""

    @abstractmethod
    def observe(self, player: int) -> Any:
        """What that player sees."""

    def render(self) -> Any:
        """The position, as text or as a picture."""
        raise NotImplementedError

    def as_pettingzoo(self) -> "AECEnv":
        """This game, uncompiled, with the agents ``player_0`` and on."""
        from oarlock.envs.compiled.turns import Turns

        return Turns(self)
