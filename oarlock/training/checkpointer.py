"""Gathers the state of all of a run's parts into a checkpoint, and hands it back to them."""

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.agents import Learner
from oarlock.config import Config, files
from oarlock.errors import InputError
from oarlock.replay import ReplayBuffer
from oarlock.runs import migrate, storage
from oarlock.runs.acting import MaskWatch, PolicyNotes
from oarlock.runs.best import BestPolicies
from oarlock.runs.checkpoints import Checkpoint, Checkpoints
from oarlock.runs.journal import Journal
from oarlock.runs.outputs import keep_copies
from oarlock.runs.run import Run
from oarlock.sampling.global_seed import generators, restore_generators
from oarlock.state.changes import Settings, parts
from oarlock.training import value_statistics
from oarlock.training.metrics import MetricsLog
from oarlock.training.scorer import Scorer


class Checkpointer:
    """Keeps a run on disk: its checkpoints, its latest policy and its best."""

    def __init__(
        self,
        run: Run,
        config: Config,
        learner: Learner,
        worker: Any,
        log: MetricsLog,
        masks: MaskWatch,
        scorer: Scorer,
    ) -> None:
        self.run, self.config, self.log = run, config, log
        self.agent, self.learner, self.worker = learner.agent, learner, worker
        self._config_text = files.dump(config.model_dump())
        self._settings = Settings(self.agent), Settings(learner)
        self._replay_name, replay = _journalled(learner)
        folder = run.path / "checkpoints"
        self.checkpoints = Checkpoints(
            folder, config.checkpoint.keep, Journal(folder / "replay", replay)
        )
        self.best, self.masks = BestPolicies(run, config), masks
        self._scorer = scorer
        self._policy, self._sample = run.path / "policy.safetensors", bool(config.eval.sample)

    def checkpoint(self, episodes_lost: str | None = None) -> None:
        """Saves a checkpoint. ``episodes_lost`` is the reason, if the envs cannot be saved."""
        step, weights = self.log.step, self.agent.get_weights()
        if step == self.checkpoints.last_step:
            return
        for name, values in weights.items():
            if not np.isfinite(values).all():
                raise FloatingPointError(f"The weight {name} is no longer finite at step {step:,}.")
        with self.checkpoints.journal.rows_left_out():
            agent, learner = (each.what_changes() for each in self._settings)
        lost: dict[str, Any] = {"envs": episodes_lost, "workers": []}
        state = {
            "config": self._config_text,
            "agent": agent,
            "learner": learner,
            "worker": lost if episodes_lost else self.worker.state_dict(),
            "generators": generators(),
            "log": self.log.state_dict(),
            "masks": self.masks.state_dict(),
        } | self._scorer.state_dict()
        self.log.sync()  # the metrics must reach the disk before the checkpoint does
        self.checkpoints.add(step, state)
        self.write_policy(self._policy)

    def write_policy(self, path: Path, **notes: Any) -> None:
        notes = {"step": self.log.step, **notes, **self.masks.acting(self._sample).notes()}
        if statistics := value_statistics.of_learner(self.learner):
            notes[value_statistics.NOTE] = statistics
        storage.write_arrays(path, self.agent.get_weights(), **notes)

    def hear_of_masks(self, masked: Collection[str]) -> None:
        """Records which agents got action masks in an evaluation."""
        before = self.masks.acting(self._sample)
        self.masks.hear_of(masked)
        if (
            self.masks.acting(self._sample) != before
            and self.log.step == self.checkpoints.last_step
        ):
            self.write_policy(self._policy)

    def scored(self, sample: bool) -> None:
        """Records whether an evaluation sampled its actions, so the saved policy does too."""
        is_new, self._sample = sample != self._sample, sample
        if is_new and self.log.step == self.checkpoints.last_step:
            self.write_policy(self._policy)

    def restore(self, checkpoint: Checkpoint, settle: Callable[[str, Any], Any], seed: int) -> None:
        """``settle`` applies changed settings to a part's state. ``seed`` is for new episodes."""
        state, journal = checkpoint.state, self.checkpoints.journal
        state = migrate.in_todays_layout(state, self.agent.state_dict(), self.learner.state_dict())
        learner = settle("learner", state["learner"])
        if self._replay_name and not checkpoint.replay_is_whole:
            learner[self._replay_name] = self.learner.state_dict()[self._replay_name]  # empty
        try:
            self.agent.load_state_dict(settle("agent", state["agent"]))
            self.learner.load_state_dict(learner)
        except ValueError as error:
            raise InputError(f"The code has changed since the run was saved. {error}") from None
        if self._replay_name:
            (journal.refill if checkpoint.replay_is_whole else journal.salvage)(state["segments"])
        self.log.load_state_dict(state["log"])

        reason = self.worker.resume(state["worker"], seed)
        if reason:
            self.learner.regroup()
            logging.getLogger("oarlock").warning(
                "The learner resumes exactly, but episodes start afresh: %s.", reason
            )
        restore_generators(state["generators"])  # last: replaying episodes draws from them
        self.checkpoints.go_on_from(checkpoint.step)
        self.masks.load_state_dict(state.get("masks", {}))
        self._scorer.load_state_dict(state)
        self._restore_policy()

    def _restore_policy(self) -> None:
        """Rewrites the policy file. Backs it up with the metrics if resuming cannot recreate it."""
        with suppress(storage.DamagedError):  # then there is nothing to keep
            weights, notes = storage.read_arrays_and_notes(self._policy)
            self._sample = PolicyNotes.from_notes(notes).sample
            if self.config.eval.sample is not None:
                self._sample = self.config.eval.sample
            ours = self.agent.get_weights()
            is_same = all(np.array_equal(x, ours.get(name, ())) for name, x in weights.items())
            # An older policy needs no backup: the run was killed between the checkpoint and the
            # policy.
            if not (is_same or notes.get("step", self.log.step) < self.log.step):
                names = (self._policy.name, "metrics.jsonl")
                keep_copies(self.run.path, [self.run.path / name for name in names])
        self.write_policy(self._policy)


def _journalled(learner: Learner) -> tuple[str, ReplayBuffer | None]:
    """The learner's first replay whose rows are saved, and its name in the learner's state."""
    for path, part, state in parts(learner, learner.state_dict()):
        if len(path) == 1 and isinstance(part, ReplayBuffer) and "fields" in state:
            return str(path[0]), part
    return "", None
