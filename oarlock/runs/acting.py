"""How a policy acted in training, which its file notes so that it acts the same way elsewhere."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.envs import Team
from oarlock.sampling.experience import Experience


class Acting(NamedTuple):
    sample: bool = False  # whether it was scored on sampled actions
    masked: Sequence[str] = ()  # the agents whose actions a mask has limited
    always_masked: bool = False  # whether every step had masks

    @classmethod
    def from_notes(cls, notes: Mapping[str, Any]) -> "Acting":
        return cls(**{name: notes[name] for name in cls._fields if name in notes})

    def notes(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value}


class MaskWatch:
    """Finds out from the rollouts which agents have masks, and whether they always do."""

    def __init__(self, team: Team) -> None:
        self._names = np.array(team.names)
        self._starts = [columns.start for columns in team.action_slices]
        self._chooses = np.array([bool(action.choices) for action in team.actions])
        self._is_alone = len(team) == 1 and not team.fixed_size
        self.unmasked, self.always = self._chooses.copy(), True

    def see(self, rollout: Sequence[Experience]) -> None:
        for experience in rollout:
            _, alive, mask = experience.obs
            if mask is None:
                self.always = False
            elif self._is_alone:
                self.unmasked[0] = False
            elif self.unmasked.any():  # a team's mask also rules out its absent agents
                limited = ~np.logical_and.reduceat(mask, self._starts, axis=1)
                self.unmasked &= ~(limited if alive is None else limited & alive).any(axis=0)

    def acting(self, sample: bool) -> Acting:
        masked = self._names[self._chooses & ~self.unmasked].tolist()
        return Acting(sample, masked, self.always and bool(masked))
