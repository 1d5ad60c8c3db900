"""The work of the built-in agents and learners as plans, which run with no Python inside.

Each does just what the stepwise code does, so it serves only those very classes: a subclass may
have changed any step. The algorithm may be anyone's, as long as its method is compiled.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.agents.a2c import A2CAgent
from oarlock.agents.batching import Arrays
from oarlock.agents.ddpg import DDPGAgent, MADDPGAgent
from oarlock.agents.dqn import DQNAgent
from oarlock.agents.exploration import ActionNoise, EpsilonGreedy, PolicySampling, Sampling
from oarlock.agents.normalisers import Normaliser
from oarlock.agents.off_policy import OffPolicyAgent
from oarlock.algorithms import Losses
from oarlock.backend.plan import Each, Plan, as_matrix, copy_rows, take_rows
from oarlock.compiler.repeated import Repeated
from oarlock.envs import Observation
from oarlock.sampling.player import Notes

_AGENTS = (A2CAgent, OffPolicyAgent, DDPGAgent, MADDPGAgent, DQNAgent)
_EXPLORATIONS = (ActionNoise, EpsilonGreedy, Sampling, PolicySampling)
_TRANSITION = ("obs", "action", "reward", "next_obs", "terminal")


def is_built_in(agent: Any) -> bool:
    """Whether it is one of these very classes, with no convolutions and no memory."""
    return (
        type(agent) in _AGENTS
        and type(agent.exploration) in _EXPLORATIONS
        and all(
            type(x) in (Normaliser, type(None)) for x in (agent.normaliser, agent.state_normaliser)
        )
        and not (agent.trunks.layers or agent.frame_shape or len(agent.memory_owners))
    )


def _statistics(agent: Any) -> list[Any]:
    """Changes with a setting that a plan has copied, or an array whose address it has."""
    normalisers = (x for x in (agent.normaliser, agent.state_normaliser) if x is not None)
    return [(id(x.count), id(x.mean), id(x.variance), x.epsilon) for x in normalisers]


def _add_inputs(plan: Plan, normaliser: Any, rows: Any, inputs: np.ndarray, column: int) -> None:
    if normaliser is None:
        plan.add(copy_rows, rows, inputs, column)
    else:
        normaliser.add_to(plan, rows, inputs, column)


class ActingPlan:
    """``A2CAgent.explore``, for each of the observations in ``seen``."""

    def __init__(self, agent: A2CAgent, repeated: Repeated) -> None:
        self._agent, self._repeated, self._statistics = agent, repeated, _statistics(agent)
        self.plan, self.run, self.actions = repeated.plan, repeated.run, repeated.results[0]

    @classmethod
    def of(cls, agent: A2CAgent, seen: Observation) -> "ActingPlan | None":
        if not is_built_in(agent) or seen.alive is not None or seen.values.dtype != np.float32:
            return None
        state = seen.state if agent.reads_state else None
        if agent.reads_state and state is None and agent.team and agent.team.state_size:
            return None
        first = Observation._make(None if x is None else x[0] for x in seen)

        def feed(plan: Plan, inputs: Sequence[np.ndarray]) -> None:
            _add_inputs(plan, agent.normaliser, Each(seen.values), inputs[0], 0)
            if state is not None:
                _add_inputs(
                    plan, agent.state_normaliser, Each(state), inputs[0], first.values.shape[1]
                )
            if seen.mask is not None:
                plan.add(copy_rows, Each(seen.mask), inputs[1], 0)

        assert isinstance(agent.exploration, PolicySampling)
        arguments = agent.acting_inputs(first, True), first.mask, None
        with agent.acting():
            programs = agent.programs(agent.exploration.draw, *arguments)
            program = next((x for x in programs if x.is_constant and x.fits()), None)
        return program and cls(agent, Repeated(program, len(seen.values), feed))

    def try_prepare(self, steps: int) -> bool:
        with self._agent.acting():
            if not self._repeated.fits() or _statistics(self._agent) != self._statistics:
                return False
            for step in range(steps):
                self._repeated.try_prepare(step, ())
        self._agent._count_steps(steps * self.actions.shape[1])
        return True

    def chosen(self) -> tuple[np.ndarray, Notes]:
        return self._repeated.returned(slice(None))[:2]


class _Planned:
    def __init__(self, agent: Any) -> None:
        self._agent = agent

    def __reduce__(self) -> Any:
        """A copy starts with no plan, since a plan has the addresses of the original's arrays."""
        return type(self), (self._agent,)


class Minibatches(_Planned):
    """``A2CAgent.learn``, for each minibatch of a rollout's epochs."""

    def __init__(self, agent: A2CAgent) -> None:
        super().__init__(agent)
        self._form: tuple[Any, ...] = ()
        self._repeated: Repeated | None = None

    def learn(
        self, rows: Arrays, batches: Iterator[np.ndarray], count: int, size: int
    ) -> tuple[list[Mapping[str, Any]], list[np.ndarray]]:
        """Takes up to ``count`` of the ``batches``, each the indices of ``size`` rows.

        Gives the metrics of those that it learned from, and any that it took and could not.
        """
        agent, fields = self._agent, dict(rows)
        present = fields.pop("present", fields.get("alive"))
        inputs = agent.inputs(fields.pop("obs"), present, fields.pop("state", None))
        first = [name for name in ("actions", "advantages", "target_values") if name in fields]
        arrays = {"obs": inputs} | {name: fields[name] for name in (*first, *fields)}
        scheduled = agent.scheduled()
        form = (count, size, *((name, x.shape) for name, x in arrays.items()))
        if not (self._repeated and form == self._form and self._repeated.fits()):
            self._form, self._repeated = form, self._planned(arrays, scheduled, count, size)
        if (repeated := self._repeated) is None:
            return [], []
        for name, kept in self._rows.items():
            kept[...] = arrays[name]
        done, left, numbers = 0, list[np.ndarray](), [*scheduled.values()]
        for indices in batches:
            if not repeated.try_prepare(done, numbers):
                left.append(indices)
                break
            self._indices[done], done = indices, done + 1
        repeated.run(done)
        result = repeated.returned(slice(done))
        if isinstance(result, Losses):
            result = result.metrics
        elif type(result) is tuple:
            result = dict(zip(agent.alg.loss_names, result, strict=True))
        each = {name: _numbers(x) for name, x in result.items() if x is not None}
        return [{name: x[at] for name, x in each.items()} for at in range(done)], left

    def _planned(
        self, arrays: Arrays, scheduled: dict[str, float], count: int, size: int
    ) -> Repeated | None:
        example = {name: x[:size] for name, x in arrays.items()}
        agent, obs = self._agent, example.pop("obs")
        programs = agent.programs(agent.alg.learn, obs, **scheduled, **example)
        if (program := next((x for x in programs if x.fits()), None)) is None:
            return None
        self._rows = {name: np.empty(x.shape, np.float32) for name, x in arrays.items()}
        self._indices = np.zeros((count, size), np.int64)

        def feed(plan: Plan, inputs: Sequence[np.ndarray]) -> None:
            for rows, target in zip(self._rows.values(), inputs, strict=True):
                plan.add(take_rows, as_matrix(rows), Each(self._indices), as_matrix(target))

        return Repeated(program, count, feed)


def _numbers(x: np.ndarray) -> Any:
    return x.ravel().tolist() if x.size == len(x) else x


class ReplayUpdate(_Planned):
    """``OffPolicyAgent.learn`` on rows of a replay, from reading them to the optimiser's step."""

    def __init__(self, agent: OffPolicyAgent) -> None:
        super().__init__(agent)
        self._form: list[Any] = []
        self._plans: list[Repeated] = []

    def learn(self, stored: Mapping[str, Any], indices: np.ndarray, drawn: Arrays) -> Any:
        """``drawn`` are fields that came with the indices. Gives None if it has no plan."""
        agent, rewards = self._agent, self._agent.reward_normaliser
        form = [len(indices), *map(id, stored.values()), *_statistics(agent), *drawn]
        if rewards is not None:
            form += map(id, (rewards.sums, rewards.end_sums, rewards.largest))
            form += rewards.gamma, rewards.spread, rewards.terminates
        if form != self._form:
            self._form, self._plans, self._stored = form, [], [*stored.values()]
            self._indices, self._drawn = indices.copy(), {k: x.copy() for k, x in drawn.items()}
        agent.set_rates()
        repeated = self._prepared() or (self._plan_more(stored) and self._prepared())
        if not repeated:
            return None
        self._indices[:] = indices
        for name, values in drawn.items():
            self._drawn[name][...] = values
        repeated.run(1)
        return repeated.returned(0)

    def _prepared(self) -> Repeated | None:
        for repeated in self._plans:
            if repeated.fits() and repeated.try_prepare(0, ()):
                return repeated
        return None

    def _plan_more(self, stored: Mapping[str, Any]) -> bool:
        """Plans each of the method's programs that has no plan yet."""
        agent, rewards = self._agent, self._agent.reward_normaliser
        is_plain = {*stored} <= {*_TRANSITION, "horizon"} and not agent.mixes
        if not is_plain or any(type(x) is not np.ndarray or x.ndim != 2 for x in stored.values()):
            return False
        if rewards is not None and not rewards.can_be_planned:
            return False
        names = [*_TRANSITION, *(name for name in stored if name not in _TRANSITION)]
        rows = {x: np.zeros((len(self._indices), stored[x].shape[1]), np.float32) for x in names}
        given = [*rows.values(), *self._drawn.values()]
        named = dict(zip([*names, *self._drawn][5:], given[5:], strict=True))

        def feed(plan: Plan, inputs: Sequence[np.ndarray]) -> None:
            into = dict(zip([*names, *self._drawn], inputs, strict=True))
            for name in names:
                plan.add(take_rows, stored[name], self._indices, into[name])
            for name, values in self._drawn.items():
                plan.add(copy_rows, values, into[name], 0)
            if agent.normaliser is not None:
                agent.normaliser.add_update_to(plan, into["obs"])
                for name in ("obs", "next_obs"):
                    agent.normaliser.add_to(plan, into[name], into[name], 0)
            if rewards is not None:
                rewards.add_to(plan, into["reward"], into["terminal"], into.get("horizon"))

        programs = agent.programs(agent.alg.learn, *given[:5], **named)
        self._plans = [x for x in self._plans if x.program in programs and x.is_linked]
        new = [x for x in programs if all(x is not each.program for each in self._plans)]
        self._plans += [Repeated(program, 1, feed) for program in new]
        return bool(new)
