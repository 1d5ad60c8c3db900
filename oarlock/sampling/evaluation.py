"""Scores a policy over whole episodes."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from oarlock.envs import EnvBatch
from oarlock.envs.sides import sides_of
from oarlock.errors import note_raised_in_env
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.global_seed import global_seed
from oarlock.sampling.player import Act, Actor, Player, start_episodes

MAX_EPISODE_STEPS = 10_000  # unless the env declares a longer limit
Result = TypeVar("Result")


def per_side(sides: Mapping[str, np.ndarray], returns: np.ndarray) -> dict[str, float]:
    """The mean of ``returns`` [..., agents] for each side."""
    return {side: float(returns[..., own].mean()) for side, own in sides.items()}


def standard_error(samples: np.ndarray) -> float | None:
    return float(samples.std(ddof=1) / len(samples) ** 0.5) if len(samples) > 1 else None


class Episodes(NamedTuple):
    names: Sequence[str]
    returns: np.ndarray  # [episodes, agents], in the same order whoever plays
    lengths: list[int]
    measures: dict[str, float]  # means over episodes
    undefined: Sequence[str] = ()  # the measures that were NaN or infinite in some episode

    def score(
        self, learners: np.ndarray, sides: Mapping[str, np.ndarray], sampled: bool
    ) -> dict[str, Any]:
        """The result of ``evaluate``. ``learners``, [agents] bool, selects whose return counts."""
        names, returns = self.names, self.returns
        counted = returns[:, learners]
        by_episode = counted.mean(axis=1)
        return {
            "return": float(by_episode.mean()),
            "team_return": float(counted.sum(axis=1).mean()),
            "standard_error": standard_error(by_episode),
            "per_agent": dict(zip(names, returns.mean(axis=0).tolist(), strict=True)),
            "per_side": per_side(sides, returns) if len(sides) > 1 else {},
            "episodes": len(returns),
            "episode_length": float(np.mean(self.lengths)),
            "measures": self.measures,
            "sampled": sampled,
            **({"undefined_measures": self.undefined} if self.undefined else {}),
        }


def evaluate(
    act: Act | Actor,
    envs: EnvBatch,
    episodes: int,
    seed: int,
    max_steps: int | None = None,
) -> dict[str, Any]:
    """The mean return over agents and episodes, its standard error, and each agent's mean.

    ``team_return`` is the sum of the agents' means. ``act`` is a function of observations, or an
    Agent, which acts greedily and starts each episode from its initial hidden state.

    Each env copy plays a fixed number of episodes: taking the first to finish would favour short
    ones. An episode that reaches ``max_steps`` is cut, and its return so far counts. The default is
    10,000, or the env's own time limit if that is longer.
    """
    played = play(act if callable(act) else Player(act), envs, episodes, seed, max_steps)
    return played.score(np.ones(len(envs.team), bool), sides_of(envs.team.names), False)


def play(act: Act, envs: EnvBatch, episodes: int, seed: int, max_steps: int | None) -> Episodes:
    max_steps = max_steps or max(envs.episode_limit or 0, MAX_EPISODE_STEPS)
    with global_seed(seed):
        returns, lengths, sums, any_cut = _play(act, envs, episodes, seed, max_steps)
    if any_cut:
        logging.getLogger("oarlock").warning(
            "An evaluation episode was cut at eval.max_steps=%d.", max_steps
        )
    measures = {name: float(x / episodes) for name, x in sums.items() if np.isfinite(x)}
    undefined = [name for name in sums if name not in measures and not name.startswith("info/")]
    return Episodes(envs.team.names, np.array(returns), lengths, measures, undefined)


def _play(
    act: Act,
    envs: EnvBatch,
    episodes: int,
    seed: int,
    max_steps: int,
) -> tuple[list[np.ndarray], list[int], dict[str, float], bool]:
    owed = np.bincount(np.arange(episodes) % envs.copies, minlength=envs.copies)
    returns: list[list[np.ndarray]] = [[] for _ in owed]  # of each copy
    lengths: list[int] = []
    measures: dict[str, float] = {}  # summed over all episodes
    restarts, any_cut = 0, False
    while owed.any():
        obs = _in_env(envs.reset, seed + restarts)
        start_episodes(act)
        total, length = np.zeros((envs.copies, len(envs.team))), np.zeros(envs.copies, int)
        playing = owed > 0
        while playing.any():
            step = _in_env(envs.step, act(mask_absent(envs.team, obs)))
            if step.ended.any():
                start_episodes(act, step.ended)
            length = length + (1 if obs.alive is None else obs.alive.any(axis=1))
            obs, total = step.obs, total + step.points
            for name, values in (step.measures or {}).items():
                measures[name] = measures.get(name, 0) + values[playing].sum()
            cut = playing & ~step.ended & (length >= max_steps)
            done = playing & step.ended | cut
            for copy in np.flatnonzero(done).tolist():
                returns[copy].append(total[copy].copy())
            lengths.extend(length[done])
            total[done], length[done] = 0, 0
            owed -= done
            any_cut |= bool(cut.any())
            playing &= (owed > 0) & ~cut  # a cut copy waits for the batch to be reset
        restarts += 1
    return [each for own in returns for each in own], lengths, measures, any_cut


def _in_env(method: Callable[[Any], Result], argument: Any) -> Result:
    try:
        return method(argument)
    except BaseException as error:
        note_raised_in_env(error)
        raise
