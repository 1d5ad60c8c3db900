"""Runs a user's algorithm on random data, so that bugs are reported before training starts."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.agents import Learner, ReplayLearner, RolloutLearner
from oarlock.envs import Observation, Step, Team
from oarlock.errors import InputError
from oarlock.imports import is_users_file
from oarlock.sampling.experience import Experience
from oarlock.sampling.player import Player

ROWS = 7  # an unusual size, so that swapped axes cause a shape error


def dry_run(name: str, team: Team, build: Callable[[], Learner]) -> None:
    """``build`` must return a throwaway learner: the dry run changes its weights and RNG state."""
    with _naming(name, "cannot be built"):
        learner = build()
    agent, rng = learner.agent, np.random.default_rng(0)
    values = rng.uniform(0, 2, (ROWS, team.obs_size)).astype(team.obs_dtype)
    state = rng.random((ROWS, team.state_size), np.float32) if team.state_size else None
    obs, explorer, player = Observation(values, state=state), Player(agent, True), Player(agent)
    with _naming(name, "cannot start an episode"):
        initial = agent.initial_state(ROWS)
    if initial is not None and (
        not isinstance(initial, np.ndarray) or initial.shape[:-1] != (ROWS,)
    ):
        raise InputError(
            f"algorithm: {name}: the agent's initial_state({ROWS}) must give None or a NumPy array "
            f"shaped [{ROWS}, size], not {_described(initial)}."
        )
    for steps in (0, 10**15):  # before warm-up, and after
        agent.steps = steps
        with _naming(name, "cannot explore"):
            action, notes = explorer.act(obs)
        _check_actions(name, "sample() or explore()", action, team)
    with _naming(name, "cannot act"):
        best = player(obs)
    _check_actions(name, "predict() or exploit()", best, team)
    for memory in (explorer.hidden_state, player.hidden_state):
        if _described(memory) != _described(initial):
            raise InputError(
                f"algorithm: {name}: the agent's act() must give a next state like that of "
                f"initial_state(), which is {_described(initial)}, not {_described(memory)}."
            )
    reward = rng.normal(size=(ROWS, 1)).astype(np.float32).repeat(len(team), axis=1)
    step = Step(obs, reward, reward > 1, np.zeros(ROWS, bool), obs)
    if isinstance(learner, ReplayLearner):
        with _naming(name, "cannot learn"):
            learner.store(Experience(obs, action, step, notes))
            learner.regroup()  # empties an n-step window into the replay
            learner.learn_once()
    elif isinstance(learner, RolloutLearner):
        with _naming(name, "cannot learn"):
            learner.centring_steps = 0
            learner.update([Experience(obs, action, step, notes)])
    with _naming(name, "cannot be saved"):
        agent.load_state_dict(agent.state_dict())


def _check_actions(name: str, method: str, action: Any, team: Team) -> None:
    wanted = [ROWS, team.action_size]
    if (given := _described(action)) != str(wanted):
        raise InputError(
            f"algorithm: {name}: for {ROWS} observations, the agent's {method} must give a NumPy "
            f"array shaped {wanted}, not {given}."
        )


def _described(value: Any) -> str:
    """An array's shape, or the type of anything else."""
    if isinstance(value, np.ndarray):
        return str(list(value.shape))
    return "None" if value is None else f"a {type(value).__name__}"


@contextmanager
def _naming(name: str, failure: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (AttributeError, NotImplementedError, TypeError, ValueError, LookupError) as error:
        cause = str(error).strip() or type(error).__name__
        theirs = [
            f" ({frame.filename}, line {frame.lineno})"
            for frame in traceback.extract_tb(error.__traceback__)
            if is_users_file(Path(frame.filename))
        ]
        raise InputError(f"algorithm: {name} {failure}{''.join(theirs[-1:])}: {cause}") from error
