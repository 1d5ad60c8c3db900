"""Tries a user's own algorithm on made-up data, so that a slip is named before any training."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from oarlock.agents import Learner, ReplayLearner
from oarlock.envs import Observation, Team
from oarlock.errors import InputError

ROWS = 7  # few other sizes are 7, so a mixed-up axis shows


def dry_run(name: str, team: Team, build: Callable[[], Learner]) -> None:
    """``build`` gives a learner to throw away: trying it moves its weights and generators."""
    with _naming(name, "cannot be built"):
        learner = build()
    agent, rng = learner.agent, np.random.default_rng(0)
    obs = Observation(rng.uniform(0, 2, (ROWS, team.obs_size)).astype(team.obs_dtype))
    for steps in (0, 10**15):  # before warm-up, and after
        agent.steps = steps
        with _naming(name, "cannot explore"):
            action, _ = agent.explore(obs)
        _check_actions(name, "sample() or explore()", action, team)
    with _naming(name, "cannot act"):
        best = agent.exploit(obs)
    _check_actions(name, "predict() or exploit()", best, team)
    if isinstance(learner, ReplayLearner):
        reward = rng.normal(size=(ROWS, len(team)))
        learner.replay.add(obs.values, action, reward, obs.values, reward > 1)
        with _naming(name, "cannot learn"):
            learner._learn()
    with _naming(name, "cannot be saved"):
        agent.load_state_dict(agent.state_dict())


def _check_actions(name: str, method: str, action: Any, team: Team) -> None:
    wanted = [ROWS, team.action_size]
    if not isinstance(action, np.ndarray):
        given = f"a {type(action).__name__}"
    elif list(action.shape) != wanted:
        given = str(list(action.shape))
    else:
        return
    raise InputError(
        f"algorithm: {name}: for {ROWS} observations, the agent's {method} must give a NumPy array "
        f"shaped {wanted}, not {given}."
    )


@contextmanager
def _naming(name: str, failure: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (AttributeError, NotImplementedError, TypeError, ValueError, LookupError) as error:
        frames = [*traceback.walk_tb(error.__traceback__)]
        cause = str(error).strip()
        if isinstance(error, NotImplementedError) and not cause:
            last = frames[-1][0]
            cause = f"{type(last.f_locals.get('self')).__name__} lacks {last.f_code.co_name}()."
        libraries = ("oarlock", "paddle", "numpy", "parl", "contextlib", "pydantic")
        theirs = [
            f" ({frame.f_code.co_filename}, line {line})"
            for frame, line in frames
            if frame.f_globals.get("__name__", "").partition(".")[0] not in libraries
        ]
        raise InputError(f"algorithm: {name} {failure}{''.join(theirs[-1:])}: {cause}") from error
