"""The one training loop. It knows no algorithm."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from oarlock.errors import ClusterError, Interrupted
from oarlock.sampling.global_seed import seed_paddle
from oarlock.training.callbacks import Callback, Report
from oarlock.training.checkpointer import Checkpointer
from oarlock.training.rescue import Rescue
from oarlock.training.signals import StopRequest


def run_loop(
    checkpointer: Checkpointer,
    evaluate: Callable[[], dict[str, Any]],
    stop: StopRequest,
    callbacks: Sequence[Callback],
) -> None:
    config, worker, learner, log = (
        checkpointer.config,
        checkpointer.worker,
        checkpointer.learner,
        checkpointer.log,
    )
    rescue = Rescue(checkpointer, stop)
    evaluate = partial(rescue.play, evaluate, training=False)
    try:
        checkpointer.checkpoint()
        # A checkpoint comes before its step's evaluation, so a resumed run may owe that first.
        while not _report(checkpointer, evaluate, callbacks):
            stop.check()
            steps_left = math.ceil((config.total_steps - log.step) / worker.copies)
            seed_paddle(config.seed, 2 * log.step)
            collect = partial(worker.collect, min(learner.rollout_steps, steps_left))
            rollout, returns = rescue.play(collect, training=True)
            learner.agent.steps = step = log.step + len(rollout) * len(rollout[0].action)
            log.add(step, returns, learner.update(rollout))
            checkpointer.checkpoints.keep_up()
            if step >= config.total_steps or log.has_passed(config.checkpoint.every):
                checkpointer.checkpoint()
    except (Interrupted, ClusterError) as error:  # both come between whole steps
        checkpointer.checkpoint()
        cause = str(error) or "Interrupted."
        raise type(error)(f"{cause}\nThe run's state at step {log.step:,} is saved.") from None

    if not learner.updates:
        logging.getLogger("oarlock").warning(
            "The run ended at step %d, before warm-up did: the policy is untrained.", log.step
        )


def _report(
    checkpointer: Checkpointer,
    evaluate: Callable[[], dict[str, Any]],
    callbacks: Sequence[Callback],
) -> bool:
    """Evaluates and logs if they are due, and tells whether the run is over."""
    config, log = checkpointer.config, checkpointer.log
    last = log.step >= config.total_steps
    scored = last or log.has_passed(config.eval.every)
    if log.is_written(scored) or not (scored or log.has_passed(config.log.every)):
        return last
    seed_paddle(config.seed, 2 * log.step + 1)
    report = Report(log.line(checkpointer.learner.updates), checkpointer.agent)
    report.metrics |= log.scores(evaluate()) if scored else {}
    for callback in callbacks:
        callback(report)
    if report.stopped:
        checkpointer.checkpoint()
        report.metrics |= {} if scored else log.scores(evaluate())
    if "eval/return" in report.metrics:
        checkpointer.keep_if_best(report.metrics["eval/return"])
    log.write(report.metrics)
    return last or report.stopped
