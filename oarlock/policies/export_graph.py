"""The full graph from raw observations to env actions, in Paddle ops only."""

import math
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
import paddle
from gymnasium import spaces
from paddle import Tensor

from oarlock.agents import Agent
from oarlock.agents.normalisers import CLIP
from oarlock.envs.actions import BoxActions, CompositeActions
from oarlock.envs.codec import Codec
from oarlock.envs.observations import MASK_KEY
from oarlock.envs.sides import members_of
from oarlock.envs.team import FORBIDDEN, Team
from oarlock.models import adapted
from oarlock.models.actions import joined, split
from oarlock.policies.export_actor import actor_of
from oarlock.runs.acting import PolicyNotes


class RawInput:
    """The observation as an exported model takes it.

    A Box keeps its shape, and a Discrete is one integer. A Dict or Tuple is a flat row of its
    parts' values in the order of the space, with an ``action_mask`` last.
    """

    def __init__(self, codec: Codec, index: int) -> None:
        self.layout, self.space = codec._layouts[index], codec.spaces[codec.keys[index]][0]
        sources: list[int] = []  # for each network input column, its index in the raw input
        matches: list[float] = []  # for a one-hot column, the raw value that sets it; else NaN
        self.size = 0
        for field in self.layout.fields:
            if field.counts is None:
                count = field.columns.stop - field.columns.start
                sources += range(self.size, self.size + count)
                matches += [np.nan] * count
            else:
                count = len(field.counts)
                sources += (self.size + np.arange(count)).repeat(field.counts).tolist()
                for start, choices in zip(field.starts, field.counts, strict=True):
                    matches += range(start, start + choices)
            self.size += count
        self.sources, self.matches = np.array(sources), np.array(matches)
        self.actions = codec._actions[index]
        self.mask_size = sum(self.actions.shape.choices) * self.layout.has_mask
        self.is_nested = isinstance(self.space, spaces.Dict | spaces.Tuple)
        flat = [self.size + self.mask_size]
        self.shape = flat if self.is_nested else list(self.space.shape or ())
        self.dtype = "float32" if codec.team.frame_shape is None else "uint8"
        if isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete):
            self.dtype = "int64"

    def of(self, obs: Any) -> np.ndarray:
        """The input for one observation as the env gives it."""
        parts = [np.ravel(reduce(getitem, field.keys, obs)) for field in self.layout.fields]
        if self.mask_size:
            parts.append(self.actions.allowed(obs["action_mask"], False)[-self.mask_size :])
        return np.concatenate(parts).astype(self.dtype).reshape(self.shape)


def as_output(actions: Any, action: Any) -> np.ndarray:
    """An action as an exported model gives it: a Dict or Tuple is a flat row of its parts."""
    if not isinstance(actions, CompositeActions):
        return np.asarray(action)
    return np.concatenate([np.ravel(reduce(getitem, keys, action)) for keys, *_ in actions.parts])


class ActorGraph(paddle.nn.Layer):
    """The exported model of the agent at ``index``, or of the whole team if that is None.

    A recurrent model also takes and returns a state [batch, state_size], which is zeros at the
    start of an episode. Action masks that are not part of the observation are a separate input. A
    team whose agents come and go also takes ``alive`` flags. ``team`` is the one that the agent was
    built for, if that is not the codec's.
    """

    def __init__(
        self,
        agent: Agent,
        codec: Codec,
        acting: PolicyNotes,
        index: int | None,
        samples: bool,
        team: Team | None = None,
    ) -> None:
        super().__init__()
        indices, team = range(len(codec.team)) if index is None else [index], team or codec.team
        self.agents = [AgentEnds(agent, codec, acting, each, team) for each in indices]
        member = None if index is None else members_of(team, codec.team)[index]
        self.actor, self.samples = actor_of(agent, team, member, samples), samples
        self.model = self.actor.model  # as a sublayer, so that its weights are saved
        self.state_size = self.actor.initial[self.actor.state].size
        self.is_team, first = index is None, self.agents[0].raw
        self.raw_size = sum(each.raw.size + each.raw.mask_size for each in self.agents)
        shape, dtype = ([self.raw_size], "float32") if self.is_team else (first.shape, first.dtype)
        self.inputs = [("observation", shape, dtype)]  # the name, shape and dtype of each
        sizes = {"state": self.state_size, MASK_KEY: sum(each.mask_size for each in self.agents)}
        sizes["alive"] = len(self.agents) if self.is_team and acting.absences else 0
        self.inputs += [(name, [size], "float32") for name, size in sizes.items() if size]

    def forward(self, *inputs: Tensor) -> Any:
        given = dict(zip((name for name, _, _ in self.inputs), inputs, strict=True))
        raw = given["observation"].astype("float32").reshape([-1, self.raw_size])
        raws = split(raw, [each.raw.size + each.raw.mask_size for each in self.agents])
        rows = [each.row(own) for each, own in zip(self.agents, raws, strict=True)]
        if "alive" in given:
            rows = [row * given["alive"][:, at : at + 1] for at, row in enumerate(rows)]

        actor, state = self.actor, None
        if self.state_size:
            initial = _constant(actor.initial)
            state = _padded(given["state"], actor.state, actor.initial.size) + initial
        scores, state = actor.step(_padded(joined(rows), actor.obs, actor.obs_size), state)

        actions, start = [], 0
        each_scores = split(scores[:, actor.action], [x.actions.shape.size for x in self.agents])
        for each, own, own_scores in zip(self.agents, raws, each_scores, strict=True):
            mask = own[:, each.raw.size :] if each.raw.mask_size else None
            if each.mask_size:
                mask = given[MASK_KEY][:, start : (start := start + each.mask_size)]
            actions.append(each.action(own_scores, mask))
        action = actions[0]
        if self.is_team:
            widths = (math.prod(x.shape[1:]) for x in actions)
            flat = (x.reshape([-1, width]) for x, width in zip(actions, widths, strict=True))
            action = joined([x.astype("float32") for x in flat])
        if state is None:
            return action
        if "alive" in given:  # an agent that joins later starts from zeros
            owners = paddle.assign(adapted(self.model).memory_owners())
            state = state * given["alive"].index_select(owners, axis=1)
        return action, (state - initial)[:, actor.state]


def own_columns(team: Team, whole: Team, index: int) -> slice:
    """Where an agent of ``whole`` has its observation in the rows of ``team``."""
    start = team.obs_slices[members_of(team, whole)[index]].start
    return slice(start, start + whole.obs_sizes[index])


class AgentEnds:
    """One agent's pre- and postprocessing: raw observation to model row, and scores to action."""

    def __init__(
        self, agent: Agent, codec: Codec, acting: PolicyNotes, index: int, team: Team
    ) -> None:
        self.name, self.key = codec.team.names[index], codec.keys[index]
        self.raw, self.actions = RawInput(codec, index), codec._actions[index]
        takes_mask = self.name in acting.masked and not self.raw.mask_size
        self.mask_size = sum(self.actions.shape.choices) if takes_mask else 0
        self.statistics = None
        # One network for every seat is told which it has.
        member, size = members_of(team, codec.team)[index], codec.team.obs_sizes[index]
        self.seat_marks = (
            np.array(team.seats) == self.name if team.obs_sizes[member] > size else None
        )
        if (normaliser := agent.normaliser) is not None:
            scaled = np.ones(team.obs_size, bool) if normaliser.raw is None else ~normaliser.raw
            each = (normaliser.mean, normaliser.scale, scaled)
            self.statistics = [values[team.obs_slices[member]] for values in each]

    def action(self, scores: Tensor, mask: Tensor | None) -> Tensor:
        if mask is not None:
            penalty = (1 - mask) * FORBIDDEN
            if continuous := self.actions.shape.continuous:
                penalty = paddle.concat([mask[:, :1] * _constant(np.zeros(continuous)), penalty], 1)
            scores = scores + penalty
        if not isinstance(self.actions, CompositeActions):
            return _action(self.actions, scores).reshape([-1, *(self.actions.space.shape or ())])
        parts = [_action(part, scores[:, columns]) for _, part, columns in self.actions.parts]
        return paddle.concat([part.astype("float32") for part in parts], axis=1)

    def row(self, raw: Tensor) -> Tensor:
        row, one_hot = raw[:, : self.raw.size], ~np.isnan(self.raw.matches)
        if one_hot.any():
            row = row.index_select(paddle.assign(self.raw.sources), axis=1)
            hit = (row == _constant(np.nan_to_num(self.raw.matches))).astype("float32")
            row = hit * _constant(one_hot) + row * _constant(~one_hot)
        if self.seat_marks is not None:
            row = paddle.concat([row, row[:, :1] * 0 + _constant(self.seat_marks)], axis=1)
        if self.statistics is not None and self.statistics[2].any():
            mean, scale, scaled = self.statistics
            # Subtract the mean as two float32 parts, to keep precision when it is large and the
            # variance is small.
            centred = row - _constant(mean) - _constant(mean - mean.astype(np.float32))
            standard = (centred * _constant(scaled * scale)).clip(-CLIP, CLIP)
            row = standard if scaled.all() else standard + row * _constant(1 - scaled)
        return row


def _padded(own: Tensor, columns: slice, size: int) -> Tensor:
    """[batch, size], with ``own`` in these columns and zeros in the rest."""
    start, stop, _ = columns.indices(size)
    before, after = (
        [own[:, :1] * _constant(np.zeros(width))] if width else [] for width in (start, size - stop)
    )
    return paddle.concat([*before, own, *after], axis=1) if before or after else own


def _action(actions: Any, scores: Tensor) -> Tensor:
    """[batch, values] of one Box or discrete space."""
    if isinstance(actions, BoxActions):
        values = scores * _constant(actions.half_width) + _constant(actions.centre)
        values = values.maximum(_constant(actions.low)).minimum(_constant(actions.high))
        return values.round().astype("int64") if actions.rounded else values
    chosen = [scores[:, group].argmax(axis=1, keepdim=True) for group in actions.groups]
    return paddle.concat(chosen, axis=1) + paddle.assign(actions.starts)


def _constant(values: np.ndarray) -> Tensor:
    return paddle.assign(np.asarray(values, np.float32))
