"""How a policy acted in training. Stored in its file, so that it acts the same once loaded."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.envs import Observation, Team
from oarlock.envs.sides import members_of


class PolicyNotes(NamedTuple):
    sample: bool = False  # whether it was scored on sampled actions
    masked: Sequence[str] = ()  # the agents to which the env has given masks
    always_masked: bool = False  # whether every step had masks
    absences: bool = False  # whether an agent was ever absent

    @classmethod
    def from_notes(cls, notes: Mapping[str, Any]) -> "PolicyNotes":
        return cls(**{name: notes[name] for name in cls._fields if name in notes})

    def notes(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value}


class MaskWatch:
    """Finds out which agents have masks, whether they always do, and whether any is ever absent."""

    def __init__(self, team: Team, whole: Team | None = None) -> None:
        """In a game of turns, ``whole`` has the seats that ``team`` plays."""
        self._members = {name: index for index, name in enumerate(team.names)}
        if whole is not None and whole.seats:
            self._members = {
                whole.names[x]: member for x, member in members_of(team, whole).items()
            }
        self._starts = [columns.start for columns in team.action_slices]
        self._chooses = np.array([bool(action.choices) for action in team.actions])
        self._is_alone = len(team) == 1 and not team.fixed_size
        self.unmasked, self.always, self.absences = self._chooses.copy(), True, False

    def see(self, observations: Iterable[Observation]) -> None:
        for _, alive, mask, _ in observations:
            self.absences |= alive is not None
            if mask is None:
                self.always = False
            elif self._is_alone:
                self.unmasked[0] = False
            elif self.unmasked.any():  # absent agents are masked too, so ignore them
                limited = ~np.logical_and.reduceat(mask, self._starts, axis=1)
                self.unmasked &= ~(limited if alive is None else limited & alive).any(axis=0)

    def hear_of(self, masked: Collection[str]) -> None:
        """Records that these agents get masks, even if no mask has forbidden an action yet."""
        self.unmasked[[self._members[name] for name in masked if name in self._members]] = False

    def acting(self, sample: bool) -> PolicyNotes:
        has_masks = self._chooses & ~self.unmasked
        masked = [name for name, member in self._members.items() if has_masks[member]]
        return PolicyNotes(sample, masked, self.always and bool(masked), self.absences)

    def state_dict(self) -> dict[str, Any]:
        return {"unmasked": self.unmasked, "always": self.always, "absences": self.absences}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update({name: state[name] for name in self.state_dict() if name in state})
