"""Puts a run's parts together from its config, runs the loop, and leaves the results."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import paddle

from oarlock.agents import Agent, Learner
from oarlock.backend import device
from oarlock.backend.limits import memory_budget
from oarlock.config import Config
from oarlock.data.dataset import Dataset
from oarlock.envs import EnvBatch, Team
from oarlock.envs.shaping import unshaped
from oarlock.envs.sides import learning_team
from oarlock.errors import InputError
from oarlock.runs.acting import MaskWatch
from oarlock.runs.checkpoints import Checkpoint
from oarlock.runs.diagnosis import diagnosis
from oarlock.runs.opponents import Opponents
from oarlock.runs.run import Run
from oarlock.runs.scoring import end_curriculum, learning_sides
from oarlock.runs.workers import new_worker, own_past
from oarlock.sampling.pool import SelfPlay
from oarlock.state.changes import with_new_settings
from oarlock.training.callbacks import Callback, Report
from oarlock.training.checkpointer import Checkpointer
from oarlock.training.curve import draw_curve
from oarlock.training.dry_run import dry_run
from oarlock.training.loop import run_loop
from oarlock.training.metrics import MetricsLog
from oarlock.training.offline import NO_SCORE, NoWorker, held_out_error
from oarlock.training.progress import Progress
from oarlock.training.scorer import Scorer
from oarlock.training.signals import stop_requests
from oarlock.training.single_instance import SingleInstanceWorker, envs_beside
from oarlock.training.streams import AGENT, ENV, LEARNER, PADDLE, RESTART, seed_of, stream
from oarlock.training.trackers import Trackers
from oarlock.training.transfer import start_from


def train_on(
    whole: EnvBatch,
    opponents: Opponents,
    config: Config,
    search: Sequence[Path],
    data: Dataset | None,
    open_run: Callable[[Config], Run],
    saved: tuple[Checkpoint, Config] | None,
    show_progress: bool,
    callbacks: Sequence[Callback],
) -> Run:
    """Trains from the start, or resumes from ``saved``: a checkpoint and its config.

    ``whole`` is the env with all its agents. ``opponents`` play those that do not learn.
    ``open_run`` is called after everything else is built, so bad input leaves no files behind.
    """
    team = config.agent_team(whole.team)
    own = own_past(config, team, seed_of(config, ENV), search)
    envs = opponents.wrap_envs(whole, config.env.common_reward, own)
    chosen, reason = device.choose(
        config.device, lambda: _build_agent(config, team, search).alg.model
    )
    config = config.model_copy(update={"device": chosen})
    with ExitStack() as stack:
        stack.enter_context(
            device.configured(config.device, config.threads or 1, config.kernels, config.compile)
        )
        stack.enter_context(memory_budget())
        learner = checked_learner(config, envs, team, data, search, is_new=not saved)
        eval_envs = envs_beside(whole, config, search, stack) if config.has_env else whole
        if eval_envs is None:
            env = config.env.model_copy(update={"single_instance": True})
            config = config.model_copy(update={"env": env})
            config.agent_team(whole.team)  # a game of turns refuses that
        worker = _build_worker(envs, opponents, own, config, learner, team, search, stack)
        run = open_run(config)

        progress = Progress(config.total_steps, show_progress)
        if reason:
            progress.say(f"Training on {chosen}: {reason}.")
        if not config.has_env:
            progress.say(NO_SCORE)
        if config.cluster.workers:
            callbacks = [_cluster_reporter(worker, progress, stack), *callbacks]
        sides = learning_sides(config, whole.team.names)
        learners = learning_team(whole.team, config.fixed).names
        log = stack.enter_context(closing(MetricsLog(run, learners, progress, sides)))
        played, masks = eval_envs or whole, MaskWatch(team, whole.team)
        scorer = Scorer(learner.agent, played, opponents, config, search)
        checkpointer = Checkpointer(run, config, learner, worker, log, masks, scorer)
        stack.callback(checkpointer.checkpoints.journal.close)
        if data is not None and data.has_masks:
            checkpointer.masks.see([data.observed(data.training[:1000])])
        if saved:
            _restore(checkpointer, *saved, team, search)
        log.open(Trackers.of(run, config))
        stop = stack.enter_context(stop_requests())
        worker.check_stop = scorer.check_stop = stop.check

        def score() -> dict[str, Any]:
            result = {}
            if data is not None and len(data.held_out):
                result["held_out_error"] = held_out_error(learner.agent, data)
            if not config.has_env:
                return result
            if eval_envs is None:
                worker.pause()
                end_curriculum(config, whole)
            result |= scorer(log.step)
            plain = unshaped(played)
            checkpointer.hear_of_masks(plain.codec.given_masks)
            return result

        if log.is_written(scored=True) and "eval/best_step" in run.metrics[-1]:
            log.scores(score())  # the checkpoint came before this, which chose the best policy
        run_loop(checkpointer, score, stop, callbacks)
    lines = run.metrics
    task = config.env.id if config.has_env else config.data.source
    steps = "updates" if config.is_offline else "environment steps"
    draw_curve(lines, f"{config.algorithm} on {task}", steps, run.path / "curve.png")
    if advice := diagnosis(lines, type(config).model_fields, config.is_offline):
        progress.say(advice)
    return run


def _build_agent(config: Config, team: Team, search: Sequence[Path]) -> Agent:
    paddle.seed(seed_of(config, PADDLE))  # for the first weights and the dropout of a user's model
    agent = config.new_agent(team, stream(config, AGENT), search)
    _require_kind(config, "build_agent", agent, Agent)
    return agent


def build_learner(config: Config, team: Team, search: Sequence[Path]) -> Learner:
    agent = _build_agent(config, team, search)
    learner = config.build_learner(agent, team, stream(config, LEARNER))
    _require_kind(config, "build_learner", learner, Learner)
    agent.state_dict(), learner.state_dict()  # fail early if the state cannot be saved
    return learner


def checked_learner(
    config: Config,
    envs: EnvBatch,
    team: Team,
    data: Dataset | None,
    search: Sequence[Path],
    is_new: bool,
) -> Learner:
    """A learner that is ready to train. Raises InputError if it does not suit the envs or data."""
    if ":" in config.algorithm:
        dry_run(config.algorithm, team, lambda: build_learner(config, team, search))
    learner = build_learner(config, team, search)
    learner.attach(envs, data)
    if is_new and not (config.is_offline or team.seats):
        config.check_envs(envs)
    if is_new and config.init.policy:
        start_from(learner, envs, config, search)
    return learner


def _require_kind(config: Config, method: str, built: object, kind: type) -> None:
    if not isinstance(built, kind):
        raise InputError(
            f"algorithm: {config.algorithm}: {method}() must return an oarlock.agents."
            f"{kind.__name__}, not a {type(built).__name__}."
        )


def _build_worker(
    envs: EnvBatch,
    opponents: Opponents,
    own: SelfPlay | None,
    config: Config,
    learner: Learner,
    team: Team,
    search: Sequence[Path],
    stack: ExitStack,
) -> Any:
    if config.is_offline:
        return NoWorker()
    if config.env.single_instance:
        past = None if own is None else own.past
        return SingleInstanceWorker(envs, learner, seed_of(config, ENV), config.curriculum(), past)
    if not config.cluster.workers:
        return new_worker(config, envs, opponents, own, learner.agent, team, seed_of(config, ENV))
    from oarlock.cluster.remote import RemoteWorkers  # needs PARL

    workers = RemoteWorkers(config, learner, team, seed_of(config, ENV), search, opponents.frozen)
    return stack.enter_context(closing(workers))


def _cluster_reporter(workers: Any, progress: Progress, stack: ExitStack) -> Callback:
    """A callback that adds cluster metrics to each line. Also prints a summary at the end."""

    def report(report: Report) -> None:
        for name, value in workers.metrics().items():
            report.metrics.setdefault(name, value)
        progress.limit = workers.meter.limit

    def summarise() -> None:
        for line in workers.meter.summary():
            progress.say(line)

    stack.callback(summarise)
    return report


def _restore(
    checkpointer: Checkpointer,
    checkpoint: Checkpoint,
    was: Config,
    team: Team,
    search: Sequence[Path],
) -> None:
    now = checkpointer.learner
    unchanged = was.model_dump() == checkpointer.config.model_dump()
    before = now if unchanged else build_learner(was, team, search)
    new = {"agent": (before.agent, now.agent), "learner": (before, now)}

    def settle(part: str, state: Any) -> Any:
        return with_new_settings(state, *(each.state_dict() for each in new[part]))

    checkpointer.restore(checkpoint, settle, seed_of(checkpointer.config, RESTART, checkpoint.step))
