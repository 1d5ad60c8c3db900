"""The translation between an env's own spaces and the flat rows that networks see."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from oarlock.envs.actions import Packer, actions_for, bounds_of
from oarlock.envs.observations import MASK_KEY, ObservationLayout, is_image, mask_in
from oarlock.envs.space_json import space_from_json, space_to_json
from oarlock.envs.steps import Observation
from oarlock.envs.team import ActionShape, Image, Team
from oarlock.envs.values import as_numbers
from oarlock.errors import InputError, suggest

AgentKey = str | int


class Codec:
    """Encodes observations and decodes actions for a team, without needing the env.

    ``agents`` maps each agent to its observation space and its action space. With ``by_name``,
    observations and actions are dicts by agent, as in PettingZoo. Without it, they are a single
    agent's. With ``as_tuples`` as well, the agents are 0, 1 and so on, and tuples replace the
    dicts.
    """

    def __init__(
        self,
        agents: Mapping[AgentKey, tuple[spaces.Space, spaces.Space]],
        by_name: bool,
        *,
        as_tuples: bool = False,
        state_size: int = 0,
        takes_turns: bool = False,
    ) -> None:
        self.spaces = dict(agents)
        self.by_name, self.as_tuples = by_name, as_tuples
        self.keys = tuple(agents)
        self._indices = {key: index for index, key in enumerate(self.keys)}
        self.given_masks: set[str] = set()  # agents that have had an action mask so far
        self._layouts: list[ObservationLayout] = []
        self._actions: list[Any] = []
        images: list[Image] = []
        column = 0
        for index, (key, (observation_space, action_space)) in enumerate(agents.items()):
            try:
                actions = actions_for(action_space)
                maskable = bool(actions.shape.choices)
                self._layouts.append(ObservationLayout(observation_space, column, maskable))
                self._actions.append(actions)
            except InputError as error:
                raise InputError(f"Agent {key!r}: {error}.") from None
            images += [
                Image(index, each.columns.start - column, each.shape, each.space.dtype == np.uint8)
                for each in self._layouts[-1].fields
                if is_image(each.space)
            ]
            column += self._layouts[-1].size
        first = self.spaces[self.keys[0]][0]
        is_frames = not by_name and is_image(first) and first.dtype == np.uint8
        names = tuple(f"agent_{key}" if as_tuples else str(key) for key in self.keys)
        self.team = Team(
            names,
            tuple(layout.size for layout in self._layouts),
            tuple(actions.shape for actions in self._actions),
            first.shape if is_frames else None,
            state_size,
            tuple(images),
            tuple(bounds_of(space) for _, space in agents.values()),
            seats=names if takes_turns else (),
            obs_shapes=tuple(layout.shape for layout in self._layouts),
        )
        packer = Packer(self.team)
        self.pack, self._packed = packer.pack, packer.slices

    @classmethod
    def from_team(cls, team: Team) -> "Codec":
        """The codec for an env that already uses flat rows."""
        agents: dict[AgentKey, tuple[spaces.Space, spaces.Space]] = {
            name: (_plain_observations(team, index), _plain_actions(team.actions[index]))
            for index, name in enumerate(team.names)
        }
        return cls(agents, len(team) > 1, state_size=team.state_size, takes_turns=bool(team.seats))

    def changed(self, observations: Sequence[spaces.Space] = (), **options: Any) -> "Codec":
        """The same team with other observation spaces, or another ``state_size``."""
        seen = observations or [space for space, _ in self.spaces.values()]
        agents = {key: (seen[index], self.spaces[key][1]) for index, key in enumerate(self.keys)}
        return Codec(agents, self.by_name, **self._options() | options)

    def _options(self) -> dict[str, Any]:
        options = {"as_tuples": self.as_tuples, "state_size": self.team.state_size}
        return options | {"takes_turns": bool(self.team.seats)}

    def to_json(self) -> dict[str, Any]:
        agents = [
            {"name": key, "observation": space_to_json(obs), "action": space_to_json(action)}
            for key, (obs, action) in self.spaces.items()
        ]
        more = self._options()
        return {"by_name": self.by_name, "agents": agents} | {k: v for k, v in more.items() if v}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Codec":
        try:
            agents = {
                one["name"]: (space_from_json(one["observation"]), space_from_json(one["action"]))
                for one in data["agents"]
            }
            by_name, state_size = data["by_name"], int(data.get("state_size", 0))
        except (AssertionError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"The stored spaces are damaged: {error!r}.") from error
        flags = {name: bool(data.get(name)) for name in ("as_tuples", "takes_turns")}
        return cls(agents, by_name, state_size=state_size, **flags)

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
        """Encodes the output of ``reset`` or ``step`` as one row, or several if ``is_batch``."""
        if self.by_name:
            rows = self._encode_team(obs, info)
        else:
            batch = self.is_batch(obs)
            stack = obs if batch else [obs]
            masks = mask_in(info) if batch else None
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
        row = self.pack(np.reshape(action, (1, self.team.action_size)))
        actions = [self.decode_agent(index, row)[0] for index in range(len(self.keys))]
        if self.as_tuples or not self.by_name:
            return tuple(actions) if self.as_tuples else actions[0]
        present = np.ones(len(self.keys), bool) if alive is None else np.ravel(alive)
        return {key: actions[index] for index, key in enumerate(self.keys) if present[index]}

    def decode_rows(self, action: np.ndarray) -> Any:
        """The actions for several rows, stacked on a leading axis."""
        packed, each = self.pack(action), zip(self._actions, self._packed, strict=True)
        stacks = [actions.decode(packed[:, columns]) for actions, columns in each]
        return dict(zip(self.keys, stacks, strict=True)) if self.by_name else stacks[0]

    def decode_agent(self, index: int, packed: np.ndarray) -> Sequence[Any] | np.ndarray:
        """One agent's action for each of the rows that ``pack`` gave."""
        own = packed[:, self._packed[index]] if self.by_name else packed
        return self._actions[index].each(own)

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
        """Writes one agent's observation to a zeroed row of ``values``, and its mask to ``mask``.

        Returns ``mask``. If that is None and this agent has a mask, an all-True one is created
        first.
        """
        layout, actions = self._layouts[index], self._actions[index]
        try:
            for field in layout.fields:
                field.write(obs, values[row])
            if actions.shape.choices:
                given = layout.find_mask(obs, info)
                if given is not None:
                    self.given_masks.add(self.team.names[index])
                    if mask is None:
                        mask = np.ones((len(values), self.team.action_size), bool)
                    mask[row, self.team.action_slices[index]] = actions.allowed(given, must_act)
        except InputError as error:
            raise InputError(f"Agent {self.keys[index]!r}: {error}.") from None
        return mask

    def stacked_rows(self, stacks: Sequence[Any], only: Any = True) -> np.ndarray:
        """The rows for a stack of each agent's observations, as a vector env gives them.

        With ``only``, [rows] bool, the other rows are not read.
        """
        dtype, columns = self.team.obs_dtype, []
        for key, layout, stack in zip(self.keys, self._layouts, stacks, strict=True):
            try:
                columns += [field.rows(stack, dtype, only) for field in layout.fields]
            except InputError as error:
                raise InputError(f"Agent {key!r}: {error}.") from None
        values = np.empty((len(columns[0]), self.team.obs_size), dtype)
        np.concatenate(columns, axis=1, out=values, casting="unsafe")
        self.check_finite(values)
        return values

    def stacked_masks(self, stack: Any, info: Any, must_act: Any) -> np.ndarray | None:
        """A lone agent's masks in a vector env. ``must_act`` is a flag, or one for each row."""
        actions = self._actions[0]
        try:
            given = self._layouts[0].find_mask(stack, info) if actions.shape.choices else None
            if given is None:
                return None
            self.given_masks.add(self.team.names[0])
            rows = list(zip(*given, strict=True)) if isinstance(given, tuple) else given
            mask = np.ones((len(rows), actions.shape.size), bool)
            is_given = True if self._layouts[0].has_mask else info.get(f"_{MASK_KEY}", True)
            unchecked = np.broadcast_to(is_given, len(rows))
            flags = as_numbers(rows) if len(actions.shape.choices) == 1 else None
            if flags is not None and flags.shape == mask.shape:  # the common case, all at once
                is_plain = unchecked & flags.any(axis=1) & ((flags == 0) | (flags == 1)).all(axis=1)
                mask[is_plain], unchecked = flags[is_plain], unchecked & ~is_plain
            for row in np.flatnonzero(unchecked):
                mask[row] = actions.allowed(rows[row], np.broadcast_to(must_act, len(rows))[row])
        except InputError as error:
            raise InputError(f"Agent {self.keys[0]!r}: {error}.") from None
        return mask

    def only(
        self,
        alive: np.ndarray,
        values: np.ndarray,
        mask: np.ndarray | None,
        state: np.ndarray | None = None,
    ) -> Observation:
        """Builds an Observation with zeros for agents that are not ``alive`` [rows, agents]."""
        if alive.all():
            return Observation(values, None, mask, state=state)
        if mask is not None:
            mask = mask & alive.repeat(self.team.action_sizes, axis=1)
        shown = alive.repeat(self.team.obs_sizes, axis=1)
        return Observation(np.where(shown, values, np.float32(0)), alive, mask, state=state)

    def check_finite(self, values: np.ndarray) -> None:
        """Refuses rows of observations that hold a NaN or an infinity."""
        # Searching the bytes is quicker than any of NumPy's reductions on a small array.
        if values.itemsize == 1 or 0 not in np.isfinite(values).tobytes():
            return
        finite = np.isfinite(values)
        for key, layout in zip(self.keys, self._layouts, strict=True):
            for field in layout.fields:
                bad = values[:, field.columns][~finite[:, field.columns]]
                if bad.size:
                    raise InputError(f"Agent {key!r}: {field.name} holds {bad[0]}.")

    def by_agent(self, given: Any, what: str) -> Mapping[Any, Any]:
        """Converts a sequence with one item per agent to a dict by agent."""
        if isinstance(given, Mapping):
            return given
        try:
            return dict(zip(self.keys, given, strict=True))
        except (TypeError, ValueError):
            raise InputError(
                f"{what} must have an item for each of {len(self.keys)} agents, not {given!r:.80}."
            ) from None

    def infos_by_agent(self, info: Any) -> Mapping[Any, Any]:
        """Splits a Gymnasium team's info by agent, so that each gets its own action mask."""
        if isinstance(info, list | tuple) and len(info) == len(self.keys):
            return self.by_agent(info, "The info")
        if (masks := mask_in(info)) is None:
            return info if isinstance(info, Mapping) else {}
        return {k: {"action_mask": v} for k, v in self.by_agent(masks, "The action_mask").items()}

    def lacks_mask(self, index: int, info: Any) -> bool:
        """Whether neither this agent's observations nor ``info`` hold an action mask for it."""
        own = self.infos_by_agent(info).get(self.keys[index]) if self.by_name else info
        return not self._layouts[index].has_mask and mask_in(own) is None

    def _encode_team(self, obs: Any, info: Any) -> Observation:
        obs = self.by_agent(obs, "The observation") if self.as_tuples else obs
        infos = self.infos_by_agent(info)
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
            mask = self.write(index, one, infos.get(key), values, mask, 0)
        return self.only(alive, values, mask)


def _plain_observations(team: Team, agent: int) -> spaces.Space:
    """An agent's space: a Box, or a Tuple of its images and the vectors between them."""
    if team.frame_shape is not None and agent == 0:
        return spaces.Box(0, 255, team.frame_shape, np.uint8)
    parts, column = [], 0
    for image in sorted(image for image in team.images if image.agent == agent):
        parts.append(spaces.Box(-np.inf, np.inf, (image.start - column,)))
        bounds: Any = (0, 255, np.uint8) if image.is_bytes else (-np.inf, np.inf, np.float32)
        parts.append(spaces.Box(bounds[0], bounds[1], image.shape, bounds[2]))
        column = image.columns.stop
    rest = spaces.Box(-np.inf, np.inf, (team.obs_sizes[agent] - column,))
    return spaces.Tuple(part for part in (*parts, rest) if part.low.size) if parts else rest


def _plain_actions(action: ActionShape) -> spaces.Space:
    box = spaces.Box(-1, 1, (action.continuous,))
    if not action.choices:
        return box
    first, *others = action.choices
    groups = spaces.MultiDiscrete([first, *others]) if others else spaces.Discrete(first)
    return spaces.Tuple([box, groups]) if action.continuous else groups
