"""The translation between an env's own spaces and the flat rows that networks see."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from oarlock.envs.actions import DiscreteActions, actions_for
from oarlock.envs.batch import Observation
from oarlock.envs.observations import ObservationLayout
from oarlock.envs.space_json import space_from_json, space_to_json
from oarlock.envs.team import ActionShape, Team
from oarlock.errors import InputError, suggest

AgentKey = str | int
SMALLEST_FRAME = 10


class Codec:
    """Encodes observations and decodes actions for a team, with no need of the env.

    ``agents`` maps each agent to its observation space and its action space. With ``by_name``,
    observations and actions are dicts by agent, as in PettingZoo; without, the one agent's own.
    """

    def __init__(
        self, agents: Mapping[AgentKey, tuple[spaces.Space, spaces.Space]], by_name: bool
    ) -> None:
        self.spaces = dict(agents)
        self.by_name = by_name
        self.keys = tuple(agents)
        self._indices = {key: index for index, key in enumerate(self.keys)}
        self._layouts: list[ObservationLayout] = []
        self._actions = []
        for key, (observation_space, action_space) in agents.items():
            column = sum(layout.size for layout in self._layouts)
            try:
                actions = actions_for(action_space)
                maskable = isinstance(actions, DiscreteActions)
                self._layouts.append(ObservationLayout(observation_space, column, maskable))
                self._actions.append(actions)
            except InputError as error:
                raise InputError(f"Agent {key!r}: {error}.") from None
        self.team = Team(
            tuple(map(str, self.keys)),
            tuple(layout.size for layout in self._layouts),
            tuple(actions.shape for actions in self._actions),
            None if by_name else _frame_shape(self.spaces[self.keys[0]][0]),
        )

    @classmethod
    def from_team(cls, team: Team) -> "Codec":
        """The codec of an env that works in rows already."""
        agents: dict[AgentKey, tuple[spaces.Space, spaces.Space]] = {
            name: (spaces.Box(-np.inf, np.inf, (size,)), _plain_space(action))
            for name, size, action in zip(team.names, team.obs_sizes, team.actions, strict=True)
        }
        if team.frame_shape is not None:
            frames = spaces.Box(0, 255, team.frame_shape, np.uint8)
            agents[team.names[0]] = (frames, _plain_space(team.actions[0]))
        return cls(agents, by_name=len(team) > 1)

    def to_json(self) -> dict[str, Any]:
        agents = [
            {"name": key, "observation": space_to_json(obs), "action": space_to_json(action)}
            for key, (obs, action) in self.spaces.items()
        ]
        return {"by_name": self.by_name, "agents": agents}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Codec":
        try:
            agents = {
                one["name"]: (space_from_json(one["observation"]), space_from_json(one["action"]))
                for one in data["agents"]
            }
            by_name = data["by_name"]
        except (AssertionError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"The stored spaces are damaged: {error!r}.") from error
        return cls(agents, by_name)

    def is_batch(self, obs: Any) -> bool:
        """Whether ``obs`` is a stack of a lone agent's Box observations."""
        space = self.spaces[self.keys[0]][0]
        if self.by_name or not isinstance(space, spaces.Box):
            return False
        try:
            shape = np.shape(obs)
        except ValueError:  # ragged
            return False
        return len(shape) == len(space.shape) + 1 and shape[1:] == space.shape

    def encode(self, obs: Any, info: Any = None) -> Observation:
        """One row from what the env's ``reset`` or ``step`` gave; several where ``is_batch``."""
        if self.by_name:
            rows = self._encode_team(obs, info)
        else:
            batch = self.is_batch(obs)
            stack = obs if batch else [obs]
            masks = info.get("action_mask") if batch and isinstance(info, Mapping) else None
            if masks is not None and len(masks) != len(stack):
                raise InputError(f"There are {len(stack)} observations and {len(masks)} masks.")
            values, mask = np.zeros((len(stack), self.team.obs_size), self.team.obs_dtype), None
            for row, one in enumerate(stack):
                own_info = info if masks is None else {"action_mask": masks[row]}
                mask = self.write(0, one, own_info, values, mask, row)
            rows = Observation(values, None, mask)
        self.check_finite(rows.values)
        return rows

    def decode(self, action: np.ndarray, alive: np.ndarray | None = None) -> Any:
        """The env's action for one row. Agents that are not ``alive`` [agents] are left out."""
        row = np.reshape(action, (1, self.team.action_size))
        present = np.ones(len(self.keys), bool) if alive is None else np.ravel(alive)
        actions = {
            key: self.decode_agent(index, row)[0]
            for index, key in enumerate(self.keys)
            if present[index]
        }
        return actions if self.by_name else actions[self.keys[0]]

    def decode_rows(self, action: np.ndarray) -> Any:
        """The actions for several rows, stacked on a leading axis."""
        stacks = [self._decode_stack(index, action) for index in range(len(self.keys))]
        return dict(zip(self.keys, stacks, strict=True)) if self.by_name else stacks[0]

    def decode_agent(self, index: int, action: np.ndarray) -> list[Any]:
        """One agent's action for each of the rows [rows, team.action_size]."""
        stack = self._decode_stack(index, action)
        if stack.ndim > 1:
            return [stack[row] for row in range(len(stack))]  # quicker than list(stack)
        if stack.dtype == np.int64 and self.team.actions[index].choices:
            return stack.tolist()  # Python ints, which no env can change in place
        if self.team.actions[index].choices:
            return list(stack)
        return [np.array(value) for value in stack]  # a Box of shape ()

    def index(self, key: Any) -> int:
        if key not in self._indices:
            hint = suggest(str(key), self.team.names)
            raise InputError(f"Agent {key!r} is not one of the possible agents. {hint}".strip())
        return self._indices[key]

    def write(
        self,
        index: int,
        obs: Any,
        info: Any,
        values: np.ndarray,
        mask: np.ndarray | None,
        row: int,
        must_act: bool = True,
    ) -> np.ndarray | None:
        """Puts one agent's observation in a zeroed row of ``values``, and its mask in ``mask``.

        Returns ``mask``, which is made, all True, when the first agent to have one comes.
        """
        layout, actions = self._layouts[index], self._actions[index]
        try:
            for field in layout.fields:
                field.write(obs, values[row])
            if isinstance(actions, DiscreteActions):
                given = layout.find_mask(obs, info)
                if given is not None:
                    if mask is None:
                        mask = np.ones((len(values), self.team.action_size), bool)
                    mask[row, self.team.action_slices[index]] = actions.allowed(given, must_act)
        except InputError as error:
            raise InputError(f"Agent {self.keys[index]!r}: {error}.") from None
        return mask

    def only(self, alive: np.ndarray, values: np.ndarray, mask: np.ndarray | None) -> Observation:
        """The observation in which only the agents ``alive`` [rows, agents] show."""
        if alive.all():
            return Observation(values, None, mask)
        if mask is not None:
            mask = mask & alive.repeat([action.size for action in self.team.actions], axis=1)
        shown = alive.repeat(self.team.obs_sizes, axis=1)
        return Observation(np.where(shown, values, np.float32(0)), alive, mask)

    def check_finite(self, values: np.ndarray) -> None:
        """Refuses rows of observations that hold a NaN or an infinity."""
        if values.dtype == np.uint8:
            return
        finite = np.isfinite(values)
        if np.count_nonzero(finite) == finite.size:
            return
        for key, layout in zip(self.keys, self._layouts, strict=True):
            for field in layout.fields:
                bad = values[:, field.columns][~finite[:, field.columns]]
                if bad.size:
                    raise InputError(f"Agent {key!r}: {field.name} holds {bad[0]}.")

    def _decode_stack(self, index: int, action: np.ndarray) -> np.ndarray:
        return self._actions[index].decode(action[:, self.team.action_slices[index]])

    def _encode_team(self, obs: Any, info: Any) -> Observation:
        if not isinstance(obs, Mapping):
            raise InputError(
                f"The observation must be a dict by agent name ({', '.join(self.team.names)}), "
                f"not of type {type(obs).__name__}."
            )
        values, mask = np.zeros((1, self.team.obs_size), np.float32), None
        alive = np.zeros((1, len(self.keys)), bool)
        for key, one in obs.items():
            if key == "common" and key not in self._indices:  # PettingZoo's name for shared data
                continue
            index = self.index(key)
            alive[0, index] = True
            own_info = info.get(key) if isinstance(info, Mapping) else None
            mask = self.write(index, one, own_info, values, mask, 0)
        return self.only(alive, values, mask)


def _frame_shape(space: spaces.Space) -> tuple[int, ...] | None:
    """An image has two axes or three, two of them long enough for a convolutional network."""
    if not (
        isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) in (2, 3)
    ):
        return None
    return space.shape if sorted(space.shape)[-2] >= SMALLEST_FRAME else None


def _plain_space(action: ActionShape) -> spaces.Space:
    if len(action.choices) > 1:
        return spaces.MultiDiscrete(list(action.choices))
    return spaces.Discrete(action.size) if action.choices else spaces.Box(-1, 1, (action.size,))
