"""Reads a log from a Minari dataset that is on this machine."""

import functools
import operator
from typing import Any

import numpy as np

from oarlock.backend.limits import require_memory
from oarlock.data.layout import Layout, mask_parts
from oarlock.data.log import Columns, Log
from oarlock.envs.codec import Codec
from oarlock.envs.gymnasium_batch import AGENT
from oarlock.errors import InputError
from oarlock.extras import require


def read_minari(name: str) -> Log:
    """Each episode gets a row of padding, which holds its last observation."""
    require("minari", "minari", f"There is no file {name}. As a Minari id, it")
    import minari

    try:
        dataset = minari.load_dataset(name, download=False)
    except (FileNotFoundError, ImportError, ValueError) as error:
        raise InputError(f"There is no file {name}, and Minari cannot load it: {error}") from None
    codec = Codec({AGENT: (dataset.observation_space, dataset.action_space)}, by_name=False)
    rows = dataset.total_steps + dataset.total_episodes
    layouts = {"observations": Layout.of_observations(codec), "actions": Layout.of_actions(codec)}
    names = {field: [f"{field}[{x}]" for x in own.names] for field, own in layouts.items()}
    names |= {field: [field] for field in ("rewards", "terminals", "timeouts")}
    kinds: dict[str, Any] = {"observations": codec.team.obs_dtype}
    kinds |= {"terminals": bool, "timeouts": bool, "action_masks": bool}
    if masks := mask_parts(codec):
        names["action_masks"] = ["action_mask"] * sum(codec.team.actions[0].choices)
    size = codec.team.obs_dtype.itemsize * len(names["observations"]) + 4 * len(names["actions"])
    require_memory(rows * size, name, "data")
    values = {k: np.zeros((rows, len(x)), kinds.get(k, np.float32)) for k, x in names.items()}

    starts = [0]
    for episode in dataset.iterate_episodes():
        first, last = starts[-1], starts[-1] + len(episode.rewards)
        seen = episode.observations
        values["observations"][first : last + 1] = _flat(seen, layouts["observations"].keys)
        values["actions"][first:last] = _flat(episode.actions, layouts["actions"].keys)
        values["actions"][last] = values["actions"][last - 1]
        values["rewards"][first:last, 0] = episode.rewards
        values["terminals"][first:last, 0] = episode.terminations
        values["timeouts"][last] = True
        if masks:
            values["action_masks"][first : last + 1] = _flat(seen, masks)
        starts.append(last + 1)
    padding = np.zeros(rows, bool)
    padding[np.array(starts[1:]) - 1] = True

    def row_name(row: int) -> str:
        episode = np.searchsorted(starts, row, "right") - 1
        return f"episode {episode}, step {row - starts[episode]}"

    fields = {field: Columns(values[field], names[field]) for field in names}
    return Log(name, fields, row_name, codec, padding=padding)


def _flat(nested: Any, paths: list[tuple[Any, ...]]) -> np.ndarray:
    leaves = [np.asarray(functools.reduce(operator.getitem, path, nested)) for path in paths]
    return np.hstack([leaf.reshape(len(leaf), -1) for leaf in leaves])
