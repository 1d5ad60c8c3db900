"""Puts a run's parts together from its config, runs the loop, and leaves the results."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from oarlock import device
from oarlock.config import Config
from oarlock.envs import EnvBatch, make_envs
from oarlock.envs.atari import is_atari
from oarlock.sampling.evaluation import evaluate
from oarlock.sampling.worker import Worker
from oarlock.threads import core_count
from oarlock.training import storage
from oarlock.training.curve import draw_curve
from oarlock.training.loop import run_loop
from oarlock.training.metrics import MetricsLog
from oarlock.training.progress import Progress
from oarlock.training.run import Run, create_run

EVALUATION_COPIES = 10


def train_on(
    envs: EnvBatch,
    config: Config,
    search: Sequence[Path],
    out: Path | None,
    name: str,
    show_progress: bool,
) -> Run:
    config = _resolved(config)
    seeds = np.random.SeedSequence(config.seed).spawn(5)
    agent_seed, learner_seed = seeds[:2]
    env_seed, eval_seed, paddle_seed = (int(seed.generate_state(1)[0]) for seed in seeds[2:])

    with ExitStack() as stack:
        stack.enter_context(device.configured(config.device, config.threads or 1, config.kernels))
        paddle.seed(paddle_seed)  # for the initial weights and the dropout of a user's model
        agent = config.build_agent(envs.team, agent_seed, search)
        agent.state_dict()  # an attribute that cannot be saved should raise now, not at the end
        learner = config.build_learner(agent, envs.team, learner_seed)
        if config.cluster.workers:
            from oarlock.sampling import remote  # needs PARL

            workers = remote.RemoteWorkers(config, learner, envs.team, env_seed, search)
            worker: Worker | remote.RemoteWorkers = stack.enter_context(closing(workers))
        else:
            worker = Worker(envs, agent, env_seed)
        eval_envs = stack.enter_context(closing(scoring_envs(config, config.eval.episodes, search)))
        run = create_run(out, name, config, envs.codec, search)

        def score() -> dict[str, Any]:
            settings = config.eval
            return evaluate(
                agent.exploit, eval_envs, settings.episodes, eval_seed, settings.max_steps
            )

        def checkpoint() -> None:
            storage.write_arrays(run.path / "policy.safetensors", agent.get_weights())
            state = {"agent": agent.state_dict(), "updates": learner.updates}
            storage.write_checkpoint(run.path / "checkpoints", agent.steps, state)

        progress = Progress(config.total_steps, show_progress)
        with closing(MetricsLog(run.path, envs.team.names, progress)) as log:
            run_loop(config, worker, learner, log, score, checkpoint)
    draw_curve(run.metrics, f"{config.algorithm} on {config.env.id}", run.path / "curve.png")
    return run


def scoring_envs(config: Config, episodes: int, search: Sequence[Path]) -> EnvBatch:
    """Envs of their own for evaluation; for a particle task, mpe2 itself."""
    copies = min(episodes, EVALUATION_COPIES)
    env, threads = config.env, min(config.threads or 1, core_count())
    return make_envs(env.id, copies, env.kwargs, reference=True, search=search, threads=threads)


def _resolved(config: Config) -> Config:
    """Replaces each "decide for me" with the decision, so that the run stores it."""
    update: dict[str, Any] = {"device": device.resolve(config.device)}
    # The floors keep a short run from spending most of its time on evaluation.
    seldom = 100_000 if is_atari(config.env.id) else 2000
    for name, times, floor in (("log", 100, 1), ("eval", 10, seldom), ("checkpoint", 10, 2000)):
        section = getattr(config, name)
        if section.every is None:
            every = max(-(-config.total_steps // times), floor)
            update[name] = section.model_copy(update={"every": every})
    return config.model_copy(update=update)
