"""The training loop, shared by all algorithms."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from oarlock.agents import ReplayLearner, RolloutLearner
from oarlock.agents.planned import is_built_in
from oarlock.compiler.steady import steady
from oarlock.errors import ClusterError, Interrupted
from oarlock.runs import own_code
from oarlock.sampling.experience import acted_on
from oarlock.sampling.global_seed import seed_paddle
from oarlock.sampling.worker import Worker
from oarlock.training.callbacks import Callback, Report
from oarlock.training.checkpointer import Checkpointer
from oarlock.training.rescue import Rescue
from oarlock.training.signals import StopRequest

CHORE_SECONDS = 0.05  # the interval between progress bar updates and replay journal writes


def run_loop(
    checkpointer: Checkpointer,
    evaluate: Callable[[], dict[str, Any]],
    stop: StopRequest,
    callbacks: Sequence[Callback],
) -> None:
    config, learner, log = checkpointer.config, checkpointer.learner, checkpointer.log
    rescue = Rescue(checkpointer, stop)
    evaluate = partial(rescue.evaluate, evaluate)
    agent, worker, total_steps = learner.agent, checkpointer.worker, config.total_steps
    intervals = [x.every for x in (config.log, config.eval, config.checkpoint) if x.every]
    # Reseeding Paddle slows down fast steps, so do it only if user code might use its generator.
    seeds_paddle = bool(own_code.named(config) or config.fixed) or config.env._given is not None
    if isinstance(worker, Worker) and worker.envs.is_compiled:  # such an env cannot call Paddle
        seeds_paddle = bool({*own_code.named(config)} - {config.env.id} or config.fixed)
    is_all_built_in = type(learner) in (ReplayLearner, RolloutLearner) and is_built_in(agent)
    is_all_built_in &= type(worker) is Worker and not config.fixed

    def train(until: int, deadline: float) -> None:
        """Alternates rollouts and updates until step ``until``, the deadline or a stop request."""
        while True:
            if seeds_paddle:
                seed_paddle(config.seed, 2 * log.step)
            steps = min(learner.rollout_steps, -((log.step - total_steps) // worker.copies))
            try:
                rescue.learning.release()
                try:
                    rollout, returns = worker.collect(steps)
                finally:
                    rescue.learning.acquire()
            except BaseException as error:
                rescue.fail(error, training=True)
            checkpointer.masks.see(acted_on(rollout))
            agent.fresh_steps = len(rollout) * len(rollout[0].action) if rollout else steps
            if config.log.info:
                log.add_info(config.log.info, rollout)
            agent.steps = step = log.step + agent.fresh_steps
            log.add(step, returns, learner.update_and_count(rollout))
            if step >= until or stop.made or time.monotonic() >= deadline:
                return

    try:
        checkpointer.checkpoint()
        # A checkpoint precedes its step's evaluation, so a resumed run may need to evaluate first.
        while not _report(checkpointer, evaluate, callbacks):
            stop.check()
            due = [log.step - log.step % every + every for every in intervals]
            with steady() if is_all_built_in else nullcontext():
                train(min([total_steps, *due]), time.monotonic() + CHORE_SECONDS)
            log.show_progress()
            checkpointer.checkpoints.keep_up()
            if log.step >= total_steps or log.has_passed(config.checkpoint.every):
                checkpointer.checkpoint()
    except (Interrupted, ClusterError) as error:  # both are raised only between complete steps
        checkpointer.checkpoint()
        cause = str(error) or "Interrupted."
        raise type(error)(f"{cause}\nThe run's state at step {log.step:,} is saved.") from None

    lines = checkpointer.run.metrics if config.log.info and not config.is_offline else None
    for key in config.log.info if lines else ():
        if not any(f"train/info/{key}" in line for line in lines or ()):
            logging.getLogger("oarlock").warning("log.info: the env never gave a number %r.", key)
    if not learner.updates:
        state = f"still that of {config.init.policy}" if config.init.policy else "untrained"
        logging.getLogger("oarlock").warning(
            "The run ended at step %d, before warm-up did: the policy is %s.", log.step, state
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
    target = config.eval.stop_at
    if scored and target is not None and report.metrics["eval/return"] >= target:
        report.stop()
    for callback in callbacks:
        callback(report)
    if report.stopped:
        checkpointer.checkpoint()
        report.metrics |= {} if scored else log.scores(evaluate())
    if scored or report.stopped:
        checkpointer.scored("eval/sampled" in report.metrics)
    checkpointer.best.keep(report.metrics, log.step, checkpointer.write_policy)
    log.write(report.metrics)
    return last or report.stopped
