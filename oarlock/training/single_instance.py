"""Alternates training and evaluation in one env, for simulators that allow a single instance."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.config import Config
from oarlock.envs import EnvBatch
from oarlock.envs.adapter import Adapter
from oarlock.envs.shaping import unshaped
from oarlock.envs.sharing import require_distinct
from oarlock.errors import InputError
from oarlock.runs.run import team_difference
from oarlock.runs.scoring import scoring_envs
from oarlock.sampling.curriculum import Curriculum
from oarlock.sampling.experience import Experience
from oarlock.sampling.global_seed import global_seed
from oarlock.sampling.pool import Past
from oarlock.sampling.worker import Worker

if TYPE_CHECKING:
    from oarlock.agents import Learner


def envs_beside(
    training: EnvBatch, config: Config, search: Sequence[Path], stack: ExitStack
) -> EnvBatch | None:
    """Envs for evaluation; None if it must take turns with ``training`` in its one env."""
    if config.env.single_instance:
        return None
    try:
        envs = stack.enter_context(closing(scoring_envs(config, config.eval.episodes, search)))
    except Exception as error:
        refused_by_us = isinstance(error, InputError) and error.__cause__ is None
        if refused_by_us or config.env.copies > 1 or config.cluster.workers or config.eval.kwargs:
            raise
        # The same call just made the training env, so the env must be refusing a second instance.
        logging.getLogger("oarlock").warning(
            "Another copy of %s cannot be made (%s: %s), so it is evaluated in the one that it "
            "trains in. env.single_instance=true does that without trying.",
            config.env.id,
            type(error).__name__,
            error,
        )
        return None
    if config.eval.kwargs and (difference := _difference(training, envs)):
        raise InputError(f"eval.kwargs must leave the spaces as they are, but {difference}.")
    batches = [unshaped(each) for each in (training, envs)]
    require_distinct([each.envs[0] for each in batches if isinstance(each, Adapter)], config.env.id)
    return envs


def _difference(one: EnvBatch, other: EnvBatch) -> str | None:
    bounds_differ = one.team.action_bounds != other.team.action_bounds
    return team_difference(one.team, other.team) or ("the actions' bounds differ" * bounds_differ)


class SingleInstanceWorker(Worker):
    """Lends its env to evaluation, then restores its episode the way a resumed run does."""

    def __init__(
        self,
        envs: EnvBatch,
        learner: "Learner",
        seed: int,
        curriculum: Curriculum | None = None,
        past: Past | None = None,
    ) -> None:
        super().__init__(envs, learner.agent, seed, curriculum, past)
        self._learner, self._seed = learner, seed
        self._paused: dict[str, Any] | None = None  # the state while the env is lent
        self._repeats = True

    def pause(self) -> None:
        """Saves the env's state, so that others may use the env until the next ``collect``."""
        self._paused = deepcopy(self.state_dict())

    def state_dict(self) -> dict[str, Any]:
        return self._paused or super().state_dict()

    def collect(self, steps: int) -> tuple[Sequence[Experience], list[np.ndarray]]:
        if self._paused:
            self._take_back(self._paused)
            self._paused = None
        return super().collect(steps)

    def _take_back(self, state: dict[str, Any]) -> None:
        seed = int(np.random.SeedSequence([self._seed, self.agent.steps]).generate_state(1)[0])
        with global_seed(seed):  # replaying the episode must not advance the global RNGs
            reason = self.resume(state if self._repeats else {}, seed)
        if reason is None:
            return
        self.returns = np.zeros_like(self.returns)
        self._learner.regroup()
        if self._repeats:
            self._repeats = False
            logging.getLogger("oarlock").warning(
                "Training starts a new episode after each evaluation: %s.", reason
            )
