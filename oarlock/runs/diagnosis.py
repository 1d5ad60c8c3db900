"""Says when a run did not learn, what its metrics suggest, and what to try."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from oarlock.errors import readable

Lines = Sequence[Mapping[str, float]]

STANDARD_ERRORS = 2  # by which a gain stands out from chance
ENTROPY_LEFT = 0.05  # the share of its first value below which the entropy is gone
LOSS_GROWTH = 100


def diagnosis(lines: Lines, keys: Collection[str], is_offline: bool = False) -> str | None:
    """None if the last score is clearly above random play's. ``keys`` are the algorithm's."""
    last = lines[-1] if lines else {}
    if "eval/random_return" not in last or not last["updates"]:
        return None
    score, random = last["eval/return"], last["eval/random_return"]
    margin = STANDARD_ERRORS * last.get("eval/gain_standard_error", 0)
    if score - random > margin:
        return None
    relation = "is below" if random - score > margin else "cannot be told apart from"
    hints = list(_hints(lines, keys, is_offline)) or [
        "The metrics show no cause. Check that an observation holds what is needed to choose an "
        "action. Then try a larger total_steps, or another algorithm."
    ]
    verdict = (
        f"This run did not learn: its score of {readable(score)} {relation} random play's "
        f"{readable(random)}."
    )
    return "\n- ".join([verdict, *hints])


def _hints(lines: Lines, keys: Collection[str], is_offline: bool) -> Iterator[str]:
    returns, last = _series(lines, "train/return"), lines[-1]
    if is_offline:
        yield (
            "It can only be as good as its data allows. Check that each reward is in the row of "
            "the action that earned it, and compare with bc, which scores as the log does."
        )
    elif not last["episodes"]:
        yield "No training episode ended. Raise total_steps, or set env.time_limit."
    elif (
        last["episodes"] > 1
        and returns.size
        and np.allclose(returns, last["eval/random_return"], 1e-6, 0)
    ):
        yield (
            f"No reward was ever seen to vary: training always scored {readable(returns[0])}. Pay "
            "a reward for progress, start some episodes nearer the goal, or try dqn or sac, whose "
            "random actions persist."
        )
    elif _is_rising(returns):
        yield "The training return is still rising. Resume with a larger total_steps."

    entropy = _series(lines, "train/entropy")
    if "entropy_bonus" in keys and entropy.size and entropy[-1] < ENTROPY_LEFT * entropy[0] > 0:
        yield (
            f"The entropy is gone, from {entropy[0]:.2g} to {entropy[-1]:.2g}, so the policy has "
            "stopped exploring. Raise entropy_bonus, or lower learning_rate."
        )

    for name in ("train/critic_loss", "train/value_loss", "train/loss"):
        loss = _series(lines, name)
        if loss.size > 1 and loss[-1] > LOSS_GROWTH * (early := loss[: len(loss) // 4 + 1].max()):
            rate = "critic_lr" if "critic_lr" in keys else "learning_rate"
            yield (
                f"The values are diverging: {name} grew from {early:.2g} to {loss[-1]:.2g}. Lower "
                f"{rate} or gamma."
            )

    gain = last["eval/return"] - last["eval/random_return"]
    if gain > last.get("eval/gain_standard_error", np.inf):
        yield "The gain may be real, and hidden by chance. Raise eval.episodes to tell."


def _series(lines: Lines, name: str) -> np.ndarray:
    return np.array([line[name] for line in lines if name in line])


def _is_rising(returns: np.ndarray) -> bool:
    """Whether the last quarter is clearly above the one before."""
    count = len(returns) // 4
    if count < 2:
        return False
    before, after = returns[-2 * count : -count], returns[-count:]
    error = np.sqrt((before.var(ddof=1) + after.var(ddof=1)) / count)
    return bool(after.mean() - before.mean() > STANDARD_ERRORS * error)
