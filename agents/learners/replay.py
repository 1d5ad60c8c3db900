"""Learning from a replay of transitions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.agents.base import Agent
from oarlock.agents.learners.base import Learner, LoggedSteps, metrics_of
from oarlock.agents.learners.hindsight import Hindsight
from oarlock.agents.learners.late_rewards import Held, hold
from oarlock.agents.off_policy import OffPolicyAgent
from oarlock.agents.planned import ReplayUpdate, is_built_in
from oarlock.envs import EnvBatch
from oarlock.envs.steps import concatenated
from oarlock.errors import InputError
from oarlock.replay import NStepWindow, PrioritisedReplayBuffer, ReplayBuffer, SequenceReplayBuffer
from oarlock.replay.cutter import SequenceCutter
from oarlock.sampling.experience import Experience
from oarlock.schedules import Schedule, as_schedule
from oarlock.state import Names

_OWN_FIELDS = {
    *("obs", "action", "reward", "next_obs", "terminal", "alive", "mask", "next_mask"),
    *("state", "next_state", "horizon", "weight", "ended", "valid"),
}


class ReplayLearner(Learner):
    """Stores every step, and after warm-up makes ``updates_per_step`` updates for each.

    The agent's ``learn`` gets the replay's fields by name, with the notes that it lists in
    ``replayed_notes``, and returns a dict of metrics. Given the discount ``gamma``, a reward that
    is paid to an absent agent is added to that of its last action. In a run with ``data``,
    half of each batch is drawn from that (Ball et al. 2023).
    """

    saved_fields: Names = ("replay", "window", "held", "hindsight")
    setting_fields: Names = ("batch_size", "warmup_steps", "updates_per_step")
    not_saved: Names = (
        "beta",
        "_gamma",
        "_windows",
        "_held_of",
        "_cutters",
        "_episodes_of",
        "data",
        "_planned",
    )
    takes_any_length = True

    def __init__(
        self,
        agent: Agent,
        replay: ReplayBuffer,
        *,
        batch_size: int,
        warmup_steps: int = 0,
        updates_per_step: float = 1.0,
        window: NStepWindow | None = None,
        beta: float | Schedule = 1.0,
        gamma: float | None = None,
        hindsight: Hindsight | None = None,
    ) -> None:
        super().__init__(agent)
        if window and isinstance(replay, SequenceReplayBuffer):
            raise ValueError("Sequences are of single steps: a replay of them takes no window.")
        self.replay, self.window = replay, window
        self.batch_size, self.warmup_steps = batch_size, warmup_steps
        self.updates_per_step = updates_per_step
        self.beta = as_schedule(beta)
        self._gamma = gamma
        # Once the env has paid an absent agent, steps wait here for such late rewards.
        self.held: Held | None = None
        # Where rollouts come one by one, each worker's steps wait here for the steps that follow.
        self._windows: dict[int, tuple[list[Any], list[Any]]] = {}
        self._held_of: dict[int, Held | None] = {}
        self._cutters: dict[int | None, SequenceCutter] = {}
        self._episodes_of: dict[int, list[Any]] = {}
        self.hindsight = hindsight
        self.data: LoggedSteps | None = None
        self._planned: ReplayUpdate | None = None
        if isinstance(agent, OffPolicyAgent) and is_built_in(agent):
            self._planned = ReplayUpdate(agent)

    def attach(self, envs: EnvBatch, data: LoggedSteps | None) -> None:
        if self.hindsight is not None:
            self.hindsight.attach(envs)
        if data is not None and self.agent.replayed_notes:
            notes = ", ".join(self.agent.replayed_notes)
            raise InputError(f"This algorithm learns from notes that data does not have: {notes}.")
        if data is not None and self._gamma is not None:
            data.add_late_rewards(self._gamma)
        self.data = data

    def update(self, rollout: Sequence[Experience]) -> list[dict[str, float]]:
        for experience in rollout:
            self.store(experience)
        # The margin keeps 0.01 * 700 from counting as 6.999...
        due = math.floor((self.agent.steps - self.warmup_steps) * self.updates_per_step + 1e-6)
        self._has_counted = True  # `learn_once` counts, so a subclass may add metrics of its own
        if due <= self.updates or not self.replay.added:
            return []
        return [self.learn_once() for _ in range(due - self.updates)]

    def regroup(self) -> None:
        while self.held:
            oldest = self.held.pop(0)
            self._add(oldest["fields"], oldest["ended"], oldest["breaks"])
        for fields in self.window.drain() if self.window else []:
            self.replay.add_played(fields)
        for fields in self.hindsight.drain() if self.hindsight else []:
            self.replay.add_played(fields)
        if isinstance(self.replay, SequenceReplayBuffer):
            self.replay.regroup()
            cutter = self._cutters.get(self._worker)
            for sequence in cutter.drain() if cutter else []:
                self.replay._add_sequence(sequence)

    def follow(self, worker: int, goes_on: bool) -> None:
        if self._worker is None:  # a resumed run may hold the steps of other copies
            self.regroup()
        else:
            self._held_of[self._worker] = self.held
            self.held = self._held_of.pop(worker, None)
            if self.window:
                self._windows[self._worker] = self.window.window, self.window.stops
                self.window.window, self.window.stops = self._windows.pop(worker, ([], []))
            if self.hindsight:
                self._episodes_of[self._worker] = self.hindsight.episodes
                self.hindsight.episodes = self._episodes_of.pop(worker, [])
        self._worker = worker
        if isinstance(self.replay, SequenceReplayBuffer) and worker not in self._cutters:
            self._cutters[worker] = SequenceCutter(self.replay.length)
        if not goes_on:
            self.regroup()

    def store(self, experience: Experience) -> None:
        """Puts one step of every copy into the replay, or holds it until its return is known."""
        obs, action, step, notes = experience
        final = step.final
        fields: dict[str, Any] = {
            "obs": obs.values,
            "action": action,
            "reward": step.reward,
            "next_obs": final.values,
            "terminal": step.terminated,
        }
        if obs.alive is not None or obs.mask is not None or final.mask is not None:
            fields |= {"alive": obs.alive, "mask": obs.mask, "next_mask": final.mask}
        if obs.state is not None and self.agent.reads_state:
            fields |= {"state": obs.state, "next_state": final.state}
        for name in self.agent.replayed_notes:
            fields[name] = _note(name, notes)
        breaks = experience.breaks() if self.window else step.ended
        if self._gamma is not None and self.held is None and obs.alive is not None:
            self.held = [] if step.reward[~obs.alive].any() else None
        if self._gamma is None or self.held is None:
            self._add(fields, step.ended, breaks)
            return
        newest = {"fields": fields, "ended": step.ended, "breaks": breaks}
        for ready in hold(self.held, newest, step.obs.alive, self._gamma):
            self._add(ready["fields"], ready["ended"], ready["breaks"])

    def _add(self, fields: dict[str, Any], ended: np.ndarray, breaks: np.ndarray) -> None:
        if isinstance(self.replay, SequenceReplayBuffer):
            if self._cutters:
                for sequence in self._cutters[self._worker].push(fields, ended):
                    self.replay._add_sequence(sequence)
                return
            fields["ended"] = ended
        ready = self.window.push(fields, breaks) if self.window else fields
        if ready is not None:
            self.replay.add_played(ready)
        if self.hindsight:
            for relabelled in self.hindsight.push(fields, ended):
                self.replay.add_played(relabelled)

    def learn_once(self) -> dict[str, float]:
        """Draws a batch, makes one update on it, and gives that update's metrics."""
        replay, logged = self.replay, 0 if self.data is None else self.batch_size // 2
        played = self.batch_size - logged
        result = metrics_of(self._learned(played, logged))
        self.updates += 1
        metrics = self.to_log(result)
        if isinstance(replay, PrioritisedReplayBuffer):
            if "td_error" not in result:
                raise ValueError("With prioritised replay, learn() must also return td_error.")
            replay.update_priorities(result["td_error"][:played] if logged else result["td_error"])
        return metrics

    def _learned(self, played: int, logged: int) -> Any:
        """It is one call, from the replay's rows to the optimiser's step, where a plan can be."""
        replay, is_prioritised = self.replay, isinstance(self.replay, PrioritisedReplayBuffer)
        beta = [self.beta(self.agent.steps)] if is_prioritised else []
        if self._planned and not logged and type(replay) in (ReplayBuffer, PrioritisedReplayBuffer):
            indices, drawn = replay.choose(played, *beta)
            if (result := self._planned.learn(replay.fields, indices, drawn)) is not None:
                return result
            return self.agent.learn(**replay.rows_at(indices), **drawn)
        rows = replay.sample(played, *beta)
        if self.data is not None and logged:
            rows = concatenated([rows, self.data.sample(logged, replay.rng)])
        return self.agent.learn(**rows)


def _note(name: str, notes: Mapping[str, Any]) -> Any:
    if name in _OWN_FIELDS:
        raise ValueError(f"replayed_notes has {name!r}, which is a field of the replay: rename it.")
    if notes.get(name) is None:
        raise ValueError(
            f"replayed_notes has {name!r}, but the agent noted only {sorted(notes)} as it acted. "
            "It must note it at every step, in warm-up too."
        )
    return notes[name]
