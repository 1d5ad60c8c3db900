"""From a rollout to the batches of its updates: sequences, epochs and minibatches."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from oarlock.state import Names, Stateful

Arrays = dict[str, np.ndarray]


class Passes(Stateful):
    """Makes ``epochs`` passes over a rollout's rows, each in shuffled ``minibatches``.

    Rows that have ``memory`` or ``valid`` are of sequences, which are kept whole.
    """

    saved_fields: Names = ("rng",)
    setting_fields: Names = ("epochs", "minibatches")

    def __init__(self, epochs: int, minibatches: int, rng: np.random.Generator) -> None:
        self.epochs, self.minibatches, self.rng = epochs, minibatches, rng

    def __call__(self, rows: Arrays) -> Iterator[Arrays]:
        return (minibatch(rows, chosen) for chosen in self.choices(rows))

    def choices(self, rows: Arrays) -> Iterator[np.ndarray]:
        """The indices of each minibatch's rows, or of its sequences."""
        count = _sequences(rows)
        for _ in range(self.epochs):
            yield from np.array_split(self.rng.permutation(count), min(self.minibatches, count))


def minibatch(rows: Arrays, chosen: np.ndarray) -> Arrays:
    count = _sequences(rows)
    taken = (count * np.arange(len(rows["obs"]) // count)[:, None] + chosen).ravel()
    by_sequence = {"memory": (chosen, 0), "valid": (chosen, 1)}
    return {name: x.take(*by_sequence.get(name, (taken, 0))) for name, x in rows.items()}


def _sequences(rows: Arrays) -> int:
    return rows["valid"].shape[1] if "valid" in rows else len(rows.get("memory", rows["obs"]))


def as_rows(steps: Arrays) -> Arrays:
    """[steps, copies, ...] as [rows, ...]: all of the first step, then the second, and so on."""
    return {name: x.reshape(-1, *x.shape[2:]) for name, x in steps.items()}


def as_sequences(steps: Arrays, length: int) -> Arrays:
    """[steps, copies, ...] cut into [length, sequences, ...].

    Each copy's last sequence is padded with steps at which no agent is ``alive``.
    """
    sequences = {}
    for name, x in steps.items():
        padding = [(0, -len(x) % length)] + [(0, 0)] * (x.ndim - 1)
        x = np.pad(x, padding, "constant" if name == "alive" else "edge")
        by_place = x.reshape(-1, length, *x.shape[1:]).swapaxes(0, 1)
        sequences[name] = by_place.reshape(length, -1, *x.shape[2:])
    return sequences


def mean_metrics(each: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each metric, over the updates that gave it."""
    names = dict.fromkeys(name for metrics in each for name in metrics)
    values = {name: [metrics[name] for metrics in each if name in metrics] for name in names}
    return {name: sum(given) / len(given) for name, given in values.items()}
