"""Statistics of scores shaped [..., seeds, tasks], as Agarwal et al. (2021) define them."""

from collections.abc import Callable

import numpy as np

RESAMPLES = 4000
AT_ONCE = 100  # resamples, so that memory stays small


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """The mean of the middle half of all the runs."""
    ordered = np.sort(scores.reshape(*scores.shape[:-2], -1))
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(axis=-1)


def optimality_gap(scores: np.ndarray) -> np.ndarray:
    """How far a run falls short of 1, on average."""
    return 1 - np.minimum(scores, 1).mean(axis=(-2, -1))


def profile(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """[..., thresholds]: the share of the runs that score above each."""
    return (scores[..., None] > thresholds).mean(axis=(-3, -2))


def probability_of_improvement(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The chance that a run beats one of the others on a task drawn at random. A tie is half."""
    signs = np.sign(scores[..., :, None, :] - others[..., None, :, :])
    return (signs.mean(axis=(-3, -2, -1)) + 1) / 2


def bootstrap(statistic: Callable[..., np.ndarray], *scores: np.ndarray) -> np.ndarray:
    """[3, ...]: the statistic, and the ends of its 95% stratified bootstrap interval.

    Each task's seeds are drawn apart, and so are those of each array. An array may have axes in
    front, such as a curve's points, which a drawn seed keeps together.
    """
    rng = np.random.default_rng(0)

    def resampled(own: np.ndarray) -> np.ndarray:
        seeds, tasks = own.shape[-2:]
        drawn = own[..., rng.integers(seeds, size=(AT_ONCE, seeds, tasks)), np.arange(tasks)]
        return np.moveaxis(drawn, -3, 0)

    values = [statistic(*map(resampled, scores)) for _ in range(RESAMPLES // AT_ONCE)]
    return np.array([statistic(*scores), *np.percentile(np.concatenate(values), [2.5, 97.5], 0)])
