"""Atari games on ale-py's native vector env, which steps and scales frames in C++ threads."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import gymnasium
import numpy as np

from oarlock.backend.limits import require_memory
from oarlock.envs.batch import EnvBatch
from oarlock.envs.checks import check_action
from oarlock.envs.observations import SMALLEST_FRAME
from oarlock.envs.options import check_options
from oarlock.envs.registry import registered
from oarlock.envs.steps import Observation, Step
from oarlock.envs.team import ActionShape, Team
from oarlock.errors import InputError

EMULATOR_BYTES = 2**19  # a lower bound, per copy
MISSED_SERVES = 1e-4  # the tolerated probability that sticky actions drop a FIRE serve
# Options of ale-py's single env that its vector env lacks.
_PLAIN_OPTIONS = {"obs_type", "mode", "difficulty", "continuous"}
# Options that the vector env has under other names. They select the single env only when the id
# starts with "ale_py:".
_PLAIN_NAMES = {"frameskip", "max_num_frames_per_episode", "max_episode_steps", "render_mode"}


@cache
def atari_names() -> dict[str, tuple[str, float]]:
    """Maps every game id to its ROM and its sticky-action probability."""
    from ale_py import roms

    names: dict[str, tuple[str, float]] = {}
    for rom in set(roms.get_all_rom_ids()) - {"combat", "joust", "maze_craze", "warlords"}:
        # The four excluded ROMs are two-player, and fail to load.
        title = rom.title().replace("_", "")
        sticky = [f"ALE/{title}-v5", f"ALE/{title}", f"{title}-v5"]
        exact = []
        for stem in (title, f"{title}NoFrameskip", f"{title}Deterministic"):
            sticky.append(f"{stem}-v0")
            exact += [f"{stem}-v4", stem]
        names |= dict.fromkeys(sticky, (rom, 0.25)) | dict.fromkeys([*exact, rom], (rom, 0.0))
    return names


def is_atari(name: str) -> bool:
    """Whether this is an Atari id. False if another env has registered the name, in any version."""
    name = name.removeprefix("ale_py:")
    spelled = re.fullmatch(r"(?!simple)((?:ALE/)?\w+)(-v[045])?", name)
    if not spelled:
        return False
    specs = [spec for spec in gymnasium.registry.values() if spec.name == spelled[1]]
    if any(not (spec.namespace or str(spec.entry_point).startswith("ale_py")) for spec in specs):
        return False
    return name in atari_names()


def needs_plain_atari(name: str, options: Mapping[str, Any], wrapped: bool, quiet: bool) -> bool:
    """Whether the config needs ale-py's single env, which does no preprocessing."""
    plain = _PLAIN_OPTIONS | (_PLAIN_NAMES if name.startswith("ale_py:") else set())
    asked = sorted(options.keys() & plain) + ["env.wrappers"] * wrapped
    if asked and not (wrapped or "obs_type" in options or quiet):
        logging.getLogger("oarlock").warning(
            "Env %s: with %s it runs on ale-py's single env, which gives raw colour frames, with "
            "no stack, reward clipping or handling of lives.",
            name,
            asked[0],
        )
    return bool(asked)


def plain_atari(name: str) -> tuple[str, dict[str, Any]]:
    """The id and the options under which Gymnasium makes the game."""
    name = name.removeprefix("ale_py:")
    rom, sticky = atari_names()[name]
    if registered(name):
        return f"ale_py:{name}", {}
    title = rom.title().replace("_", "")
    skip = 1 if "NoFrameskip" in name else 4
    return f"ale_py:ALE/{title}-v5", {"repeat_action_probability": sticky, "frameskip": skip}


def make_atari(
    name: str, copies: int, threads: int, options: Mapping[str, Any], render: bool
) -> "AtariBatch":
    options = check_options(name, AtariBatch, options, also=("name", "copies", "threads"))
    if taken := options.keys() & {"name", "copies", "threads"}:
        raise InputError(f"Env {name}: {taken.pop()!r} does not belong in env.kwargs.")
    games = AtariBatch(name.removeprefix("ale_py:"), copies, threads, **options)
    if render:
        games.open_screens()
    return games


class AtariBatch(EnvBatch):
    """Stacks of grey uint8 frames. An episode is a whole game, and ``score`` is unclipped.

    Reward clipping to [-1, 1] and termination on life loss affect only the learner. If the game has
    a FIRE button, FIRE replaces the agent's action after each lost life. With sticky actions it is
    held for several frames, and also at the start of a game.
    """

    is_batched = False

    def __init__(
        self,
        name: str,
        copies: int,
        threads: int,
        frame_size: int = 84,
        frame_rows: Sequence[int] | None = None,
        frame_stack: int = 4,
        frame_skip: int = 4,
        noop_max: int = 30,
        max_frames: int = 108_000,
        repeat_action_probability: float | None = None,
        full_action_space: bool = False,
        clip_rewards: bool = True,
        terminal_on_life_loss: bool = True,
        terminal_on_point_loss: bool = False,
    ) -> None:
        import ale_py
        from ale_py.vector_env import AtariVectorEnv

        rom, sticky = atari_names()[name]
        sticky = sticky if repeat_action_probability is None else repeat_action_probability
        for key, value, least, most in (
            ("frame_size", frame_size, SMALLEST_FRAME, 210),
            ("frame_stack", frame_stack, 1, min(frame_size, 32)),
            ("frame_skip", frame_skip, 1, 1000),
            ("noop_max", noop_max, 0, 1000),
            ("max_frames", max_frames, noop_max + 2 * frame_skip, 2**31 - 1),
            ("repeat_action_probability", sticky, 0, 1),
        ):
            if not (isinstance(value, int | float) and least <= value <= most):
                raise InputError(f"Env {name}: {key} must lie in [{least}, {most}], not {value!r}.")
        self._rows = _rows_kept(name, frame_rows, frame_size)
        size = EMULATOR_BYTES + 4 * frame_stack * frame_size**2
        require_memory(copies * size, f"{copies:,} copies of {name}", "env.copies")
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        # ale-py's episodic life restarts the whole game, and its reward clipping hides the score.
        self._make = partial(
            AtariVectorEnv,
            rom,
            copies,
            num_threads=min(threads, copies),
            max_num_frames_per_episode=max_frames,
            repeat_action_probability=float(sticky),
            full_action_space=full_action_space,
            autoreset_mode="SameStep",
            img_height=frame_size,
            img_width=frame_size,
            stack_num=frame_stack,
            frameskip=frame_skip,
            maxpool=frame_skip > 1,
            noop_max=noop_max,
            episodic_life=False,
            reward_clipping=False,
        )
        self._ale, self._screens = self._make(), None
        self.frames_per_second, self.episode_limit = 60 / frame_skip, -(-max_frames // frame_skip)
        buttons = list(self._ale.ale.get_action_set())
        shape = (frame_stack, self._rows.stop - self._rows.start, frame_size)
        self._fire = buttons.index(ale_py.Action.FIRE) if ale_py.Action.FIRE in buttons else None
        self.team = Team(
            ("agent",), (int(np.prod(shape)),), (ActionShape.discrete(len(buttons)),), shape
        )
        self.copies = copies
        self.clip_rewards, self.terminal_on_life_loss = clip_rewards, terminal_on_life_loss
        self.terminal_on_point_loss = terminal_on_point_loss
        self._screen = np.zeros(0, np.uint8)
        self._lives: np.ndarray | None = None
        # Hold FIRE for several frames, since each frame ignores a new press with probability
        # `sticky`. ale-py's own press at reset lasts only one frame.
        frames = math.log(MISSED_SERVES, sticky) if 0 < sticky < 1 else 1
        self._serve_steps = math.ceil(min(frames, 32) / frame_skip)
        self._first_serve = self._serve_steps if sticky else 0
        self._serving = np.zeros(copies, np.int64)  # the steps for which FIRE is still to be held
        self._age = np.zeros(copies, np.int64)  # steps into the game

    def reset(self, seed: int) -> Observation:
        seeds = np.random.SeedSequence(seed).generate_state(self.copies) >> 1  # below 2 ** 31
        frames, info = self._ale.reset(seed=seeds.astype(np.int64))
        self._lives = info["lives"].copy()
        self._age[:], self._serving[:] = 0, self._first_serve
        if self._screens is not None:
            self._screen = self._screens.reset(seed=seeds.astype(np.int64))[0]
        return Observation(self._flat(frames, self._age))

    def step(self, action: np.ndarray) -> Step:
        if self._lives is None:
            raise RuntimeError("Call reset() before step().")
        check_action(action, self)  # ensures valid indices: ale-py hangs on an invalid one
        buttons = action.argmax(axis=1)
        if self._fire is not None:
            buttons[self._serving > 0] = self._fire
        frames, score, game_over, out_of_time, info = self._ale.step(buttons)
        if self._screens is not None:
            self._screen = self._screens.step(buttons)[0]

        ended = game_over | out_of_time
        lost_life = (info["lives"] < self._lives) & ~ended
        self._serving -= 1
        self._serving[lost_life], self._serving[ended] = self._serve_steps, self._first_serve
        self._lives = info["lives"].copy()
        age = self._age + 1
        self._age = np.where(ended, 0, age)
        obs = final = Observation(self._flat(frames, self._age))
        if ended.any():  # the other rows of final_obs are garbage
            last = self._flat(info["final_obs"], age)
            final = Observation(np.where(ended[:, None], last, obs.values))
        score = score.astype(np.float32)[:, None]
        reward = score.clip(-1, 1) if self.clip_rewards else score
        terminated = game_over | (lost_life & self.terminal_on_life_loss)
        terminated |= (score[:, 0] < 0) & self.terminal_on_point_loss
        return Step(obs, reward, terminated[:, None], ended, final, score)

    def open_screens(self) -> None:
        """Starts a second vector env for rendering, which plays the same games in full colour."""
        self._screens = self._make(img_height=210, img_width=160, grayscale=False, stack_num=1)

    def render(self) -> np.ndarray:
        if not self._screen.size:
            raise InputError("To draw a game, make it with make_envs(..., render=True), and reset.")
        return self._screen[0, 0].repeat(2, axis=0).repeat(3, axis=1)  # Atari pixels are wide

    def state_dict(self) -> dict[str, Any]:
        raise TypeError("ale-py's vector env cannot save its games.")

    def close(self) -> None:
        for games in filter(None, (self._ale, self._screens)):
            games.close()
            # ale-py's threads end only when this is freed. Left to the garbage collector, that can
            # happen in a forked child, which then hangs or crashes as it waits for them.
            games.ale = None

    def _flat(self, frames: np.ndarray, age: np.ndarray) -> np.ndarray:
        """Crops and flattens the frame stacks.

        ale-py pads a new game's stack with black frames, which are huge outliers after centring.
        They are replaced by the game's first frame.
        """
        for copy in np.flatnonzero(age < frames.shape[1] - 1):
            first = frames.shape[1] - 1 - age[copy]
            frames[copy, :first] = frames[copy, first]
        return frames[:, :, self._rows].reshape(self.copies, -1)


def _rows_kept(name: str, rows: Any, size: int) -> slice:
    match rows:
        case None:
            return slice(0, size)
        case [int(first), int(stop)] if first >= 0 and first + SMALLEST_FRAME <= stop <= size:
            return slice(first, stop)
    raise InputError(
        f"Env {name}: frame_rows must be [first, last + 1] within [0, {size}], and keep at least "
        f"{SMALLEST_FRAME} rows, not {rows!r}."
    )
