"""The one training loop. It knows no algorithm."""

import logging
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from oarlock.agents import Learner
from oarlock.config import Config
from oarlock.errors import ClusterError
from oarlock.sampling.worker import Worker
from oarlock.training.metrics import MetricsLog

if TYPE_CHECKING:
    from oarlock.sampling.remote import RemoteWorkers


def run_loop(
    config: Config,
    worker: "Worker | RemoteWorkers",
    learner: Learner,
    log: MetricsLog,
    evaluate: Callable[[], dict[str, Any]],
    checkpoint: Callable[[], None],
) -> None:
    agent, step, before = learner.agent, 0, 0
    while step < config.total_steps:
        steps_left = math.ceil((config.total_steps - step) / worker.copies)
        try:
            rollout, returns = worker.collect(min(learner.rollout_steps, steps_left))
        except ClusterError as error:
            if not _due(config.checkpoint.every, before, step):
                checkpoint()
            if step > log.last_step:
                log.write(step, learner.updates, None)
            raise ClusterError(f"{error}\nThe run's state at step {step:,} is saved.") from None
        before, step = step, step + len(rollout) * len(rollout[0].action)
        agent.steps = step
        log.add(step, returns, learner.update(rollout))

        last = step >= config.total_steps
        if last or _due(config.checkpoint.every, before, step):
            checkpoint()  # before evaluating, so that a fault there loses nothing
        score = evaluate() if last or _due(config.eval.every, before, step) else None
        if score or _due(config.log.every, before, step):
            log.write(step, learner.updates, score)

    if not learner.updates:
        logging.getLogger("oarlock").warning(
            "The run ended at step %d, before warm-up did: the policy is untrained.", step
        )


def _due(every: int | None, before: int, step: int) -> bool:
    return bool(every and step // every > before // every)
