"""The one training loop. It knows no algorithm."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from oarlock.errors import ClusterError, Interrupted
from oarlock.sampling.global_seed import seed_paddle
from oarlock.training.callbacks import Callback, Report
from oarlock.training.rescue import Rescue
from oarlock.training.signals import StopRequest
from oarlock.training.snapshot import Keeper


def run_loop(
    keeper: Keeper,
    evaluate: Callable[[], dict[str, Any]],
    stop: StopRequest,
    callbacks: Sequence[Callback],
) -> None:
    config, worker, learner, log = keeper.config, keeper.worker, keeper.learner, keeper.log
    rescue = Rescue(keeper, stop)
    evaluate = partial(rescue.play, evaluate, training=False)
    try:
        keeper.checkpoint()
        # A checkpoint comes before its step's evaluation, so a resumed run may owe that first.
        while not _report(keeper, evaluate, callbacks):
            stop.check()
            steps_left = math.ceil((config.total_steps - log.step) / worker.copies)
            seed_paddle(config.seed, 2 * log.step)
            collect = partial(worker.collect, min(learner.rollout_steps, steps_left))
            rollout, returns = rescue.play(collect, training=True)
            learner.agent.steps = step = log.step + len(rollout) * len(rollout[0].action)
            log.add(step, returns, learner.update(rollout))
            keeper.checkpoints.keep_up()
            if step >= config.total_steps or log.has_passed(config.checkpoint.every):
                keeper.checkpoint()
    except (Interrupted, ClusterError) as error:  # both come between whole steps
        keeper.checkpoint()
        cause = str(error) or "Interrupted."
        raise type(error)(f"{cause}\nThe run's state at step {log.step:,} is saved.") from None

    if not learner.updates:
        logging.getLogger("oarlock").warning(
            "The run ended at step %d, before warm-up did: the policy is untrained.", log.step
        )


def _report(
    keeper: Keeper, evaluate: Callable[[], dict[str, Any]], callbacks: Sequence[Callback]
) -> bool:
    """Evaluates and logs if they are due, and tells whether the run is over."""
    config, log = keeper.config, keeper.log
    last = log.step >= config.total_steps
    scored = last or log.has_passed(config.eval.every)
    if log.is_written(scored) or not (scored or log.has_passed(config.log.every)):
        return last
    seed_paddle(config.seed, 2 * log.step + 1)
    report = Report(log.line(keeper.learner.updates), keeper.agent)
    report.metrics |= log.scores(evaluate()) if scored else {}
    for callback in callbacks:
        callback(report)
    if report.stopped:
        keeper.checkpoint()
        report.metrics |= {} if scored else log.scores(evaluate())
    if "eval/return" in report.metrics:
        keeper.keep_if_best(report.metrics["eval/return"])
    log.write(report.metrics)
    return last or report.stopped
