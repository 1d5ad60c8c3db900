"""Plays a policy, and writes its steps as the key ``data`` reads them."""

import io
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from oarlock.backend.limits import require_memory
from oarlock.data.layout import Layout
from oarlock.data.npz_file import SPACES
from oarlock.envs import EnvBatch, Observation, Team
from oarlock.envs.codec import Codec
from oarlock.envs.shaping import stacked
from oarlock.errors import InputError
from oarlock.runs.opponents import unstacked_codec
from oarlock.runs.outputs import write_output
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.global_seed import global_seed
from oarlock.sampling.joint_policy import at_random
from oarlock.sampling.player import Act, Wrapped, start_episodes

Arrays = dict[str, np.ndarray]


def check_path(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"--out must end in .npz or .csv, unlike {path}.")
    if path.exists():
        raise InputError(f"{path} already exists, and is never overwritten. Choose another --out.")


def with_noise(act: Act, team: Team, noise: float, rng: np.random.Generator) -> Act:
    """``noise`` is an action's deviation in [-1, 1], or the chance of a random choice."""
    random, sizes = at_random(team, rng), team.action_sizes

    def noisy(obs: Observation) -> np.ndarray:
        action = act(obs)
        slips = (rng.random((len(action), len(team))) < noise).repeat(sizes, axis=1)
        shaken = action + noise * rng.standard_normal(action.shape, np.float32)
        return np.where(team.choice_columns, np.where(slips, random(obs), action), shaken)

    return Wrapped(noisy, act) if noise else act


def record(act: Act, envs: EnvBatch, steps: int, seed: int, path: Path) -> list[float]:
    """``envs`` is one copy. Gives the return of each episode that ended."""
    if envs.team.seats:
        raise InputError("A game of turns cannot be recorded: the key data takes none.")
    codec = unstacked_codec(envs)
    row_bytes = 2 * codec.team.obs_size * codec.team.obs_dtype.itemsize + 4 * codec.team.action_size
    require_memory(3 * steps * row_bytes, f"{steps:,} steps", "--steps")
    with global_seed(seed):
        arrays, returns = _played(act, envs, codec, steps, seed)
    content = io.BytesIO()
    _WRITERS[path.suffix.lower()](content, arrays, codec)
    write_output(path, content.getvalue())
    return returns


def _played(
    act: Act, envs: EnvBatch, codec: Codec, steps: int, seed: int
) -> tuple[Arrays, list[float]]:
    team, stack = codec.team, envs.team.obs_size // codec.team.obs_size
    newest = stacked(codec, stack)[1].argsort()[-team.obs_size :]
    seen, next_seen = np.zeros((2, steps, team.obs_size), team.obs_dtype)
    masks, next_masks = np.ones((2, steps, team.action_size), bool)
    action, reward = (np.zeros((steps, n), np.float32) for n in (team.action_size, len(team)))
    alive, terminal = np.ones((2, steps, len(team)), bool)
    ended, obs = np.zeros(steps, bool), envs.reset(seed)
    start_episodes(act)
    for row in range(steps):
        action[row] = act(mask_absent(envs.team, obs))[0]
        step = envs.step(action[row : row + 1].copy())
        seen[row], next_seen[row] = obs.values[0, newest], step.final.values[0, newest]
        reward[row], terminal[row], ended[row] = step.points[0], step.terminated[0], step.ended[0]
        for array, given in ((alive, obs.alive), (masks, obs.mask), (next_masks, step.final.mask)):
            if given is not None:
                array[row] = given[0]
        if ended[row]:
            start_episodes(act, step.ended)
        obs = step.obs

    episodes = np.cumsum(ended) - ended
    returns = np.bincount(episodes, reward.mean(axis=1))[: ended.sum()].tolist()
    ended[-1], layout = True, Layout.of_observations(codec)
    arrays = {
        "observations": layout.values(seen),
        "actions": Layout.of_actions(codec).values(action),
        "rewards": reward,
        "terminals": terminal,
        "timeouts": ended[:, None] & ~terminal & alive,
        "next_observations": layout.values(next_seen),
    }
    if not alive.all():
        arrays["alive"] = alive
    if codec.given_masks or not masks[alive.repeat(team.action_sizes, 1)].all():
        arrays["action_masks"] = masks[:, team.choice_columns]
        arrays["next_action_masks"] = next_masks[:, team.choice_columns]
    return arrays, returns


def _write_npz(file: io.BytesIO, arrays: Arrays, codec: Codec) -> None:
    """A lone agent's arrays have the shapes of its spaces, as D4RL's do."""
    if not codec.by_name:
        seen, done = (space.shape for space in codec.spaces[codec.keys[0]])
        shapes = {"observations": seen, "next_observations": seen, "actions": done}
        for name, values in arrays.items():
            if (shape := shapes.get(name, None if "masks" in name else ())) is not None:
                arrays[name] = values.reshape(len(values), *shape)
    spaces = np.array(json.dumps(codec.changed(state_size=0).to_json()))
    np.savez(file, **arrays, **{SPACES: spaces})  # type: ignore[arg-type]


def _write_csv(file: io.BytesIO, arrays: Arrays, codec: Codec) -> None:
    seen = Layout.of_observations(codec).names
    parts = {"observations": seen, "next_observations": seen}
    parts["actions"] = Layout.of_actions(codec).names
    agents, names = codec.team.names if len(codec.team) > 1 else [""], []
    for field, values in arrays.items():
        own = [*map(str, range(values.shape[1]))] if "masks" in field else parts.get(field, agents)
        names += [f"{field}.{part}".rstrip(".").replace('"', '""') for part in own]
    header = ",".join(f'"{name}"' if {*name} & {*',"\r\n'} else name for name in names)
    table = np.hstack(list(arrays.values()), dtype=np.float32)
    np.savetxt(file, table, "%.9g", ",", header=header, comments="", encoding="utf-8")


_WRITERS: dict[str, Callable[[io.BytesIO, Arrays, Codec], None]] = {
    ".npz": _write_npz,
    ".csv": _write_csv,
}
