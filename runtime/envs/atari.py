"""Atari games on ale-py's native vector env, which steps and scales frames in C++ threads."""

import re
from functools import cache

import numpy as np

from oarlock.envs.batch import EnvBatch, Observation, Step
from oarlock.envs.checks import check_action
from oarlock.envs.codec import SMALLEST_FRAME
from oarlock.envs.team import ActionShape, Team
from oarlock.errors import InputError


@cache
def atari_names() -> dict[str, tuple[str, float]]:
    """Each name of each game, with its ROM and its chance of repeating the last action."""
    from ale_py import roms

    names: dict[str, tuple[str, float]] = {}
    for rom in set(roms.get_all_rom_ids()) - {"combat", "joust", "maze_craze", "warlords"}:
        title = rom.title().replace("_", "")  # those four are for two players, and do not load
        names |= {
            rom: (rom, 0.0),
            f"{title}NoFrameskip-v4": (rom, 0.0),
            f"ALE/{title}-v5": (rom, 0.25),
        }
    return names


def is_atari(name: str) -> bool:
    could_be = re.fullmatch(r"ALE/\w+-v5|\w+NoFrameskip-v4|(?!simple)[a-z0-9_]+", name)
    return bool(could_be) and name in atari_names()


class AtariBatch(EnvBatch):
    """Stacks of grey frames, uint8. An episode is a whole game, and ``score`` its true score.

    The learner alone sees rewards clipped to [-1, 1], and a lost life as terminal. Where the game
    has a FIRE button it is pressed after each lost life, in place of the agent's action.
    """

    def __init__(
        self,
        name: str,
        copies: int,
        threads: int,
        frame_size: int = 84,
        frame_stack: int = 4,
        frame_skip: int = 4,
        noop_max: int = 30,
        max_frames: int = 108_000,
        repeat_action_probability: float | None = None,
        full_action_space: bool = False,
        clip_rewards: bool = True,
        terminal_on_life_loss: bool = True,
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
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        # Its own life handling restarts the whole game, and its clipping hides the score.
        self._ale = AtariVectorEnv(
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
        buttons, shape = list(self._ale.ale.get_action_set()), (frame_stack, frame_size, frame_size)
        self._fire = buttons.index(ale_py.Action.FIRE) if ale_py.Action.FIRE in buttons else None
        self.team = Team(
            ("agent",), (int(np.prod(shape)),), (ActionShape.discrete(len(buttons)),), shape
        )
        self.copies = copies
        self.clip_rewards, self.terminal_on_life_loss = clip_rewards, terminal_on_life_loss
        self._lives: np.ndarray | None = None
        self._lost_life = np.zeros(copies, bool)

    def reset(self, seed: int) -> Observation:
        seeds = np.random.SeedSequence(seed).generate_state(self.copies) >> 1  # below 2 ** 31
        frames, info = self._ale.reset(seed=seeds.astype(np.int64))
        self._lives, self._lost_life = info["lives"].copy(), np.zeros(self.copies, bool)
        return Observation(frames.reshape(self.copies, -1))

    def step(self, action: np.ndarray) -> Step:
        if self._lives is None:
            raise RuntimeError("Call reset() before step().")
        check_action(action, self)  # so each index is in range: ale-py hangs on one that is not
        buttons = action.argmax(axis=1)
        if self._fire is not None:
            buttons[self._lost_life] = self._fire
        frames, score, game_over, out_of_time, info = self._ale.step(buttons)

        ended = game_over | out_of_time
        self._lost_life = (info["lives"] < self._lives) & ~ended
        self._lives = info["lives"].copy()
        obs = final = Observation(frames.reshape(self.copies, -1))
        if ended.any():  # the other rows of final_obs are garbage
            last = info["final_obs"].reshape(self.copies, -1)
            final = Observation(np.where(ended[:, None], last, obs.values))
        score = score.astype(np.float32)[:, None]
        reward = score.clip(-1, 1) if self.clip_rewards else score
        terminated = game_over | (self._lost_life & self.terminal_on_life_loss)
        return Step(obs, reward, terminated[:, None], ended, final, score)

    def close(self) -> None:
        self._ale.close()
